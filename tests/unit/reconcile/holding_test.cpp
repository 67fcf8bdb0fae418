#include <date/tz.h>
#include <gmock/gmock.h>

#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

Seconds time_used(const World& w, Use use) {
  Seconds total{};
  for (const auto& stint : w.stints) total += stint.use == use ? *stint.to - stint.from : 0s;
  return total;
}

Window window_in(const World& w, Seconds ahead, Seconds length) {
  return {.name = "team",
          .pool = "a100",
          .from = w.now + ahead,
          .to = w.now + ahead + length,
          .lead = 10min,
          .machines = 2,
          .accounts = {"vision"},
          .sources = {"flex"}};
}

TEST(Holding, AUserPaysForTheTimeKeptAndNotForABrokerThatWasAway) {
  World w;
  auto typo = exclusive_job();
  typo.fails = true;
  ASSERT_TRUE(w.reaches(w.submit(typo), Job::State::kEnded));
  w.run_for(10s);
  w.broker.stop();
  w.run_for(20min);
  w.broker.start();
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_GE(time_used(w, Use::kKept), 175s);
  EXPECT_LE(time_used(w, Use::kKept), 180s);
}

TEST(Holding, AMachineWaitsForAJobThatLacksOnlyANodeName) {
  auto config = example_config();
  config.pools[0].max_machines = 1;
  World w(config);
  w.submit(exclusive_job());
  auto next = exclusive_job();
  next.limit = 10min;
  ASSERT_TRUE(w.reaches(w.submit(next), Job::State::kEnded));
  EXPECT_EQ(w.cloud.placed.size(), 1U);
}

TEST(Holding, WarmMachinesThatMustStayAreReplacedWithNoGap) {
  for (const bool never_idle : {false, true}) {
    auto config = example_config();
    auto& set = *config.pools[0].semi_static;
    set.max_machines = 1;
    set.lease = 2h;
    set.min_machines = never_idle ? 0 : 1;
    if (never_idle) set.idle.reset();
    World w(config);
    ASSERT_TRUE(w.reaches(w.submit(small_job()), Job::State::kEnded));
    EXPECT_FALSE(w.run_until([&] { return w.cloud.machines_up() == 0; }, 200min));
    EXPECT_EQ(w.cloud.placed.size(), 3U);
    EXPECT_EQ(w.cloud.machines_up(), 1);
  }
}

TEST(Holding, AWindowsTeamPaysFromItsStartToItsEndAndOthersGetNothing) {
  World w;
  w.state().windows.edit("team") = window_in(w, 20min, 30min);
  w.run_for(9min);
  EXPECT_EQ(w.cloud.machines_up(), 0);
  w.run_for(5min);
  EXPECT_EQ(w.cloud.machines_up(), 2);
  w.cloud.stock["flex"] = 0;
  auto outsider = exclusive_job();
  outsider.account = "speech";
  const auto other = w.submit(outsider);
  w.run_for(35min);
  EXPECT_TRUE(w.is(other, Job::State::kWaiting));
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_EQ(time_used(w, Use::kWindow), 2 * 30min);
  EXPECT_FALSE(w.alerted("window-short"));
}

TEST(Holding, AOneOffWindowGetsRoomAndNamesFromJobsThatOnlyWait) {
  World w;
  w.cloud.stock["flex"] = 0;
  auto outsider = exclusive_job();
  outsider.account = "speech";
  for (int i = 0; i < 10; ++i) w.submit(outsider);
  w.run_for(1min);
  auto window = window_in(w, 5min, 30min);
  window.sources = {"plain"};
  w.state().windows.edit("team") = window;
  w.run_for(5min);
  EXPECT_TRUE(w.reaches(w.submit(exclusive_job({"flex", "plain"}, 2)), Job::State::kRunning, 10s));
}

TEST(Occurrence, FollowsTheLocalClockThroughItsChanges) {
  const RecurringWindow sundays{.days = {0}, .from = 1h, .to = 2h + 30min};
  const RecurringWindow overnight{.days = {6}, .from = 22h, .to = 6h};
  const struct {
    const char* why;
    const RecurringWindow& window;
    const char* now;
    const char* from;
    const char* to;
  } cases[] = {
      {"winter", sundays, "2027-01-04T00:00:00Z", "2027-01-10T00:00:00Z", "2027-01-10T01:30:00Z"},
      {"its end is skipped", sundays, "2027-03-27T00:00:00Z", "2027-03-28T00:00:00Z",
       "2027-03-28T01:00:00Z"},
      {"its end occurs twice", sundays, "2027-10-30T00:00:00Z", "2027-10-30T23:00:00Z",
       "2027-10-31T01:30:00Z"},
      {"open since yesterday, in a short night", overnight, "2027-03-28T03:59:59Z",
       "2027-03-27T21:00:00Z", "2027-03-28T04:00:00Z"},
      {"just over", overnight, "2027-03-28T04:00:00Z", "2027-04-03T20:00:00Z",
       "2027-04-04T04:00:00Z"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const auto window =
        next_occurrence({}, c.window, *date::locate_zone("Europe/Oslo"), *parse_time(c.now));
    EXPECT_EQ(format_time(window.from), c.from);
    EXPECT_EQ(format_time(window.to), c.to);
  }
}

}  // namespace
}  // namespace capacity::model
