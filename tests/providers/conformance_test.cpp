#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/rig.h"

// What every provider must do in a cloud that behaves.
namespace capacity::test {
namespace {

using Phase = OrderView::Phase;
using State = CloudMachine::State;
using Kind = CloudError::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

TEST_P(Conformance, DeliversAnOrderAndLeavesNothing) {
  Rig rig(GetParam());
  const auto key = rig.obtain(2);
  std::set<std::string> addresses;
  for (const auto& machine : rig.views[key].machines) {
    EXPECT_EQ(machine.state, State::kUp);
    addresses.insert(machine.addresses.front());
    if (rig.source.traits.backstop == Backstop::kCloud) {
      EXPECT_GT(machine.ends, rig.now() + Rig::kLease - 10min);
    }
  }
  EXPECT_EQ(addresses, rig.running());
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_THAT(rig.cloud->billable(), testing::Contains(testing::StartsWith("main ")));
  const auto logged = rig.changes.size();
  EXPECT_GT(logged, 0U);

  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.running(), IsEmpty());
  EXPECT_GT(rig.changes.size(), logged);
  EXPECT_EQ(rig.errors.size(), 0U);
}

TEST_P(Conformance, ReleasesOneOrderAndNoOther) {
  Rig rig(GetParam());
  const auto first = rig.order(2);
  const auto second = rig.obtain(1);
  ASSERT_TRUE(rig.until(first, Phase::kGranted));
  rig.release(first);
  ASSERT_TRUE(rig.until(first, Phase::kAbsent));
  EXPECT_THAT(rig.running(), ElementsAre(rig.views[second].machines.at(0).addresses.at(0)));
  EXPECT_TRUE(rig.release_all());
}

TEST_P(Conformance, ReleasesOneMachineAndKeepsTheRest) {
  Rig rig(GetParam());
  const auto key = rig.obtain(2);
  const auto machines = rig.views[key].machines;
  rig.orders[key].unwanted = {machines[0].name};
  ASSERT_TRUE(rig.until([&] { return rig.states[machines[0].name] == State::kGone; }));
  rig.pass(10min);
  rig.round();
  EXPECT_THAT(rig.running(), ElementsAre(machines[1].addresses[0]));
  EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_TRUE(rig.release_all());
}

// A source that queues waits with the reason; any other fails with it, and holds nothing.
void expect_shortage(Rig& rig, Kind kind, const std::function<void()>& end_shortage) {
  const auto key = rig.order(2);
  if (rig.source.traits.queues) {
    ASSERT_TRUE(rig.until(key, Phase::kQueued));
    const auto reason = rig.views[key].error.value_or(CloudError{});
    EXPECT_EQ(reason.kind, kind);
    EXPECT_NE(reason.message, "");
    EXPECT_EQ(rig.boots(), 0);
    end_shortage();
    EXPECT_TRUE(rig.until(key, Phase::kGranted));
  } else {
    EXPECT_FALSE(rig.until(key, Phase::kGranted));
    ASSERT_FALSE(rig.errors.empty());
    EXPECT_EQ(rig.errors.back().kind, kind) << rig.errors.back().message;
    EXPECT_THAT(rig.cloud->resources(), IsEmpty());
    EXPECT_THAT(rig.running(), IsEmpty());
    end_shortage();
    rig.obtain(2);
  }
  EXPECT_TRUE(rig.release_all());
}

TEST_P(Conformance, GetsAllOrNothingWhenStockIsShort) {
  Rig rig(GetParam());
  rig.cloud->set_stock(Rig::kSource, 1);
  expect_shortage(rig, Kind::kNoCapacity, [&] { rig.cloud->set_stock(Rig::kSource, 2); });
}

TEST_P(Conformance, TellsQuotaFromShortage) {
  if (GetParam().lacks.contains("quota")) GTEST_SKIP() << "no quota applies to this source";
  Rig rig(GetParam());
  rig.control({"quota", Rig::kSource, "1"});
  expect_shortage(rig, Kind::kQuota, [&] { rig.control({"quota", Rig::kSource, "2"}); });
}

TEST_P(Conformance, RenewsAnExpiredToken) {
  if (GetParam().lacks.contains("expiry")) GTEST_SKIP() << "these credentials do not expire";
  Rig rig(GetParam());
  rig.obtain(1);
  rig.control({"expire-tokens"});
  rig.obtain(1);
  rig.pass(2h);
  EXPECT_TRUE(rig.release_all());
  EXPECT_FALSE(rig.had_error(Kind::kAuth));
}

TEST_P(Conformance, ReadsEveryPage) {
  Rig rig(GetParam());
  rig.control({"page-size", "1"});
  rig.obtain(3);
  rig.obtain(2);
  EXPECT_EQ(rig.boots(), 5);
  EXPECT_TRUE(rig.release_all());
}

TEST_P(Conformance, ReportsAMachineThatIsLostAndDoesNotReplaceIt) {
  Rig rig(GetParam());
  const auto machines = rig.views[rig.obtain(3)].machines;
  rig.control({"vanish", machines[0].addresses[0]});
  EXPECT_TRUE(rig.until([&] { return rig.states[machines[0].name] == State::kGone; }));
  if (rig.source.traits.preemptible) {
    rig.control({"preempt", machines[1].addresses[0]});
    EXPECT_TRUE(rig.until([&] { return rig.states[machines[1].name] == State::kPreempted; }));
  }
  rig.round();
  EXPECT_EQ(rig.states[machines[2].name], State::kUp);
  EXPECT_EQ(rig.boots(), 3);
  EXPECT_TRUE(rig.release_all());
}

TEST_P(Conformance, ClearsAwayAMachineThatPoweredItselfOff) {
  Rig rig(GetParam());
  const auto machine = rig.views[rig.obtain(1)].machines.at(0);
  rig.power_off(machine.addresses[0]);
  // Terraform knows nothing of a machine's power.
  if (rig.source.traits.backstop != Backstop::kNothing) {
    EXPECT_TRUE(rig.until([&] { return rig.states[machine.name] != State::kUp; }));
  }
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.boots(), 1);
}

TEST_P(Conformance, LeavesAStrangersMachineAlone) {
  Rig rig(GetParam());
  const auto stranger = rig.control({"stranger", Rig::kSource});
  rig.obtain(2);
  EXPECT_TRUE(rig.release_all());
  rig.round();
  EXPECT_EQ(rig.views.size(), 1U);
  EXPECT_THAT(rig.running(), ElementsAre(stranger));
}

TEST_P(Conformance, ReleasesItsOwnStraysAndNoOtherInstallsOrSources) {
  if (GetParam().lacks.contains("strays")) GTEST_SKIP() << "its machines carry no mark";
  Rig rig(GetParam());
  const auto key = rig.obtain(2);
  rig.orders.clear();
  rig.views.clear();
  for (auto* name : {&rig.context.install_id, &rig.source.name}) {
    const auto own = std::exchange(*name, "0a0a0a0a");
    rig.restart();
    rig.round();
    EXPECT_EQ(rig.views.size(), 0U);
    *name = own;
  }
  rig.restart();
  ASSERT_TRUE(rig.until([&] { return rig.orders.contains(key); }));
  EXPECT_EQ(rig.running().size(), 2U) << "only the broker decides to release";
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.running(), IsEmpty());
}

TEST_P(Conformance, WatchesManyMachinesWithNoMoreCallsThanOne) {
  if (Rig(GetParam()).source.traits.fixed_names) GTEST_SKIP() << "it may read only listed machines";
  const auto calls_a_round = [&](int orders, int machines) {
    Rig rig(GetParam());
    for (int n = 0; n < orders; ++n) rig.obtain(machines);
    while (rig.round()) continue;
    const auto before = rig.cloud->calls().size();
    rig.round();
    return rig.cloud->calls().size() - before;
  };
  EXPECT_EQ(calls_a_round(3, 2), calls_a_round(1, 1));
}

TEST_P(Conformance, ChecksCleanAndChangesNothing) {
  Rig rig(GetParam());
  EXPECT_EQ(rig.findings(Finding::Level::kError), "");
  EXPECT_NE(rig.findings(Finding::Level::kOk), "");
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
  EXPECT_EQ(rig.boots(), 0);
}

TEST_P(Conformance, VerifiesTls) {
  Rig rig(GetParam(), true);
  rig.obtain(1);
  EXPECT_TRUE(rig.release_all());

  rig.context.config.settings.values.erase("ca_file");
  rig.restart();
  const auto before = rig.cloud->calls().size();
  rig.order(1);
  rig.round();
  ASSERT_TRUE(rig.had_error(Kind::kAuth));
  EXPECT_THAT(rig.errors.back().message, testing::HasSubstr("ca_file"));
  EXPECT_EQ(rig.cloud->calls().size(), before);
}

}  // namespace
}  // namespace capacity::test
