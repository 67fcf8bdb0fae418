#include <gmock/gmock.h>

#include "model/fleet.h"
#include "model/user_names.h"

namespace capacity {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Fleet, RefusesAStepThatALifeCycleDoesNotHave) {
  Fleet fleet;
  const Order& order = fleet.put(Order{.key = {"k1"}, .state = Order::State::kReleasing});
  const Machine& machine =
      fleet.put(Machine{.id = {order.key, "m"}, .state = Machine::State::kReleasing});
  fleet.update(order, [](Order& next) { next.state = Order::State::kQueued; });
  fleet.update(machine, [](Machine& next) { next.state = Machine::State::kServing; });
  EXPECT_EQ(order.state, Order::State::kReleasing);
  EXPECT_EQ(machine.state, Machine::State::kReleasing);
  EXPECT_THAT(fleet.take_refused_steps(), ElementsAre(HasSubstr("k1"), HasSubstr("serving")));
  fleet.update(machine, [](Machine& next) { next.state = Machine::State::kGone; });
  EXPECT_THAT(fleet.take_refused_steps(), IsEmpty());
}

TEST(UserNames, AFailedLookupIsMadeAgainAndOneThatWorkedIsNot) {
  int lookups = 0;
  UserNames names(
      [&](Uid) { return ++lookups == 2 ? std::optional<std::string>("user1") : std::nullopt; });
  const Time start = from_epoch(1'800'000'000);
  EXPECT_EQ(names.of({1234}, start), "1234");
  EXPECT_EQ(names.of({1234}, start + 1s), "1234");
  EXPECT_EQ(names.of({1234}, start + 1min), "user1");
  EXPECT_EQ(names.of({1234}, start + kDay), "user1");
}

TEST(Table, KnowsWhatARowWasAndWhatItLastHeld) {
  Table<int, std::string> table;
  table.edit(1) = "stored";
  table.settle();
  table.edit(1) = "changed";
  table.erase(1);
  table.edit(2) = "new";
  EXPECT_EQ(table.changes().at(1).before, "stored");
  EXPECT_EQ(table.changes().at(1).erased, "changed");
  EXPECT_EQ(table.settled(2), nullptr);
}

}  // namespace
}  // namespace capacity
