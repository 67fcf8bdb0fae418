#include "tests/unit/replay/replayed_site.h"

namespace capacity::model {
namespace {

constexpr const char* kAuto = "[{}.semi_static]";

// A short job every five minutes, for two hours.
std::vector<PastJob> steady_jobs(int gpus) {
  std::vector<PastJob> jobs;
  for (Seconds at{}; at < 2h; at += 5min) jobs.push_back(past(at, 1min, gpus));
  return jobs;
}

std::int64_t last_wait(const Config& config, std::vector<PastJob> jobs, const PastJob& last) {
  jobs.push_back(last);
  return replayed(config, std::move(jobs)).waits.back().count();
}

TEST(HandOver, AJobWhoseMachineStillBootsTakesOneThatComesFree) {
  auto first = past(0s, 10min);
  first.limit = 4h;
  const auto outcome = replayed(two_shapes(), {first, past(12min, 1min)});
  EXPECT_THAT(outcome.waits.at(1).count(), a_moment_over(60, 15));
  // Its own machine goes at once, and not when it has booted.
  EXPECT_THAT(outcome.paid_by_use.at(Use::kLostRace), a_moment_over(60));
}

TEST(Standby, AtOnePriceAJobGoesToTheSmallestMachine) {
  EXPECT_EQ(place_past_job(two_shapes(kAuto), past(0s, 1min), "").value().tag.pool, "g1");
}

TEST(Standby, ALargeMachineIdlesForLessThanASmallOneAndAGivenTimeIsKept) {
  const auto idled = [](const std::string& keys, int gpus) {
    return replayed(two_shapes(kAuto + keys), {past(0s, 1min, gpus)}).paid_gpu_seconds / gpus - 240;
  };
  EXPECT_THAT(idled("", 1), a_moment_over(2850, 100));
  EXPECT_THAT(idled("", 8), a_moment_over(400, 20));
  EXPECT_THAT(idled("\nidle = '20m'", 8), a_moment_over(1200));
}

TEST(Standby, APoolsFirstJobsLeaveNoSpare) {
  auto outcome = replayed(two_shapes(kAuto), std::vector(8, past(0s, 1min, 16)));
  EXPECT_LE(outcome.paid_by_use[Use::kIdle], 8 * 16 * 2);
}

TEST(Standby, ABusyPoolHoldsAFinishedJobsMachinesForTheNext) {
  auto longer = past(2h, 1min, 16);
  longer.limit = kDay;
  EXPECT_THAT(last_wait(two_shapes(kAuto), steady_jobs(16), longer), a_moment_over(0));
  EXPECT_GE(last_wait(two_shapes(), steady_jobs(16), longer), 180);
  EXPECT_GE(last_wait(two_shapes(kAuto), steady_jobs(16), past(3h, 1min, 16)), 180);
}

TEST(Standby, ABusyPoolOfSmallMachinesHasSomeFreeAheadOfItsJobs) {
  auto jobs = steady_jobs(1);
  for (auto& job : jobs) job.runs_for = 3h;
  EXPECT_THAT(last_wait(two_shapes(kAuto), jobs, past(2h, 1min)), a_moment_over(0));
  for (auto& job : jobs) job.gpus = 8;
  EXPECT_GE(last_wait(two_shapes(kAuto), jobs, past(2h, 1min, 8)), 180);
}

TEST(Standby, SparesMakeRoomForAJobThatTheyDoNotFit) {
  auto too_long = past(2h, 1min);
  too_long.limit = 7 * kDay - 15min;
  EXPECT_THAT(last_wait(two_shapes(kAuto, 2), steady_jobs(1), too_long), a_moment_over(180, 15));
}

}  // namespace
}  // namespace capacity::model
