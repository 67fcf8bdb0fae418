#include <date/tz.h>
#include <random>

#include "replay/baselines.h"
#include "tests/unit/replay/replayed_site.h"

namespace capacity::model {
namespace {

using testing::HasSubstr;

constexpr const char* kTraceHeader = "job_id,user,submit_s,duration_s,gpus,cpus,nodes,state\n";

Result<History> history_of(std::string text) {
  billing::Problems problems;
  return read_history({{"jobs", std::move(text)}}, {}, problems);
}

// Users who each submit a string of like jobs, most of them small and short.
std::vector<PastJob> bursts(unsigned seed, int users, Seconds period) {
  std::mt19937 random(seed);
  const auto up_to = [&](Seconds most) { return Seconds{1 + random() % most.count()}; };
  std::vector<PastJob> jobs;
  for (int user = 0; user < users; ++user) {
    const int gpus = std::array{1, 1, 1, 8, 8, 16}[random() % 6];
    auto at = up_to(period);
    for (auto left = 1 + random() % 8; left > 0; --left, at += up_to(10min)) {
      jobs.push_back(past(at, up_to(random() % 8 == 0 ? 5h : 10min), gpus));
      jobs.back().user = std::to_string(user);
      jobs.back().failed = random() % 6 == 0;
    }
  }
  return jobs;
}

TEST(History, ReadsATraceHoweverItWasSaved) {
  for (const auto& text :
       {std::string(kTraceHeader) + "7,u2,94,87,16,0,2,Failed\n8,u1,5,9,0,4,1,Pass\n",
        std::string(
            "\xEF\xBB\xBFJobs in May\r\n\r\nState;Job ID;User;Submit_S;Duration_S;GPUs;CPUs;"
            "Nodes;Note\r\n\"FAILED\";7;u2; 94;87;16;0;2;\"a;b\"\r\n;;;;;;;;\r\n"
            "pass;8;u1;5;9;0;4;1;")}) {
    const auto history = history_of(text).value();
    EXPECT_EQ(history.without_gpus, 1);
    ASSERT_EQ(history.jobs.size(), 1U);
    const auto& job = history.jobs[0];
    EXPECT_EQ(std::tuple(job.label, job.user, job.submit - kTraceStart, job.runs_for, job.gpus,
                         job.cpus, job.nodes, job.failed),
              std::tuple("7", "u2", 94s, 87s, 16, 0, 2, true));
  }
}

TEST(History, NamesWhatIsWrongWithATrace) {
  const std::string header = kTraceHeader;
  const std::pair<std::string, const char*> cases[] = {
      {header + "1,u,0,1.500,1,0,1,Pass", "jobs, line 2: duration_s is '1.500'"},
      {header + "\n1,u,0,5,-1,0,1,Pass", "line 3: gpus is '-1'"},
      {header + "1,u,0,5,9999999,0,1,Pass", "from 0 to 1000000"},
      {header + "1,u,0,1,500,1,0,1,Pass", "it has 9 columns, and the header 8"},
      {header + "1,u,0,5,1,0,1,Done", "write Pass, Killed or Failed"},
      {"job_id,user,submit_s,duration_s,gpu,cpus,nodes,state", "the column gpus"},
      {"id,when\n1,2\n", "A trace needs a header"},
  };
  for (const auto& [text, message] : cases) {
    const auto history = history_of(text);
    EXPECT_THAT(history ? "" : history.error(), HasSubstr(message));
  }
}

TEST(History, TakesEachStartedRunFromSacctOnceWithWhatItAskedFor) {
  const std::string row =
      "1|u1|vision|FAILED|2027-01-01T10:00:00|2027-01-01T11:00:00|2027-01-01T11:30:00|02:00:00|"
      "cpu=96,gres/gpu:a100=8,gres/gpu=8,mem=600G,node=1|cpu=4,gres/gpu=2,node=1\n";
  const auto history =
      history_of("JobID|User|Account|State|Submit|Start|End|Timelimit|AllocTRES|ReqTRES\n" + row +
                 row +
                 "2|u1|vision|PENDING|2027-01-01T10:00:00|Unknown|Unknown|02:00:00||gres/gpu=1\n")
          .value();
  EXPECT_EQ(history.never_started, 1);
  ASSERT_EQ(history.jobs.size(), 1U);
  const auto& job = history.jobs[0];
  EXPECT_EQ(format_time(job.submit), "2027-01-01T10:00:00Z");
  EXPECT_EQ(std::tuple(job.runs_for, time_limit_of(job), job.gpu, job.gpus, job.cpus, job.failed),
            std::tuple(30min, 2h, "a100", 2, 0, true));
}

TEST(History, AJobWithNoLimitGetsTheSmallestUsualOneThatCoversIt) {
  EXPECT_EQ(time_limit_of(past(0s, 1h)), 1h);
  EXPECT_EQ(time_limit_of(past(0s, 1h + 1s)), 4h);
  EXPECT_EQ(time_limit_of(past(0s, 7 * kDay)), 30 * kDay);
  EXPECT_EQ(time_limit_of(past(0s, 40 * kDay - 1s)), 40 * kDay);
}

TEST(Replay, PaysForTheBootAndForGpusThatAJobDidNotAskFor) {
  const auto outcome = replayed(two_shapes(), {past(0s, 1h, 6)}, {.boot = 2min});
  EXPECT_EQ(outcome.used_gpu_seconds, 6 * 3600);
  EXPECT_THAT(outcome.paid_gpu_seconds / 8, a_moment_over(3720));
  EXPECT_NEAR(outcome.cost.micros, outcome.paid_gpu_seconds * 4e6 / 3600, 10);
  EXPECT_THAT(outcome.waits.at(0).count(), a_moment_over(120));
}

TEST(Replay, ReportsAJobThatFitsNoPool) {
  const History history{.jobs = {past(0s, 8 * kDay), past(1s, 1min)}};
  const auto config = two_shapes();
  const auto workload = place_history(config, history);
  EXPECT_EQ(workload.jobs.size(), 1U);
  ASSERT_EQ(workload.refusals.size(), 1U);
  EXPECT_THAT(workload.refusals[0].reason, HasSubstr("cannot lease a machine for that long"));
}

TEST(Replay, AQueueCostsWaitAndNoMoney) {
  std::vector<PastJob> jobs;
  jobs.reserve(150);
  for (int day = 0; day < 150; ++day) jobs.push_back(past(day * 12h, 1min));
  const ReplayOptions quick{.longest_step = kDay};
  const Assumptions scarce{.queue_delays = {{"flex1", 1h}, {"", 5h}}};
  const auto queued = replayed(two_shapes(), jobs, scarce, quick);
  EXPECT_NEAR(queued.mean_wait(), 3780, 600);
  EXPECT_EQ(queued.cost, replayed(two_shapes(), jobs, {}, quick).cost);
}

TEST(Replay, RunsEveryJobOfAFullPoolInTurn) {
  const auto outcome = replayed(two_shapes("", 2), std::vector(110, past(0s, 10min)));
  EXPECT_GE(outcome.wait_at(1), 54 * 10min);
  EXPECT_LE(outcome.wait_at(1), 54 * 14min);
}

TEST(Replay, PaysForMinimumsAndWindowsUntilTheLastSubmission) {
  const std::vector jobs{past(0s, 1min), past(kDay, 1min)};
  const auto minimum = replayed(two_shapes("[{}.semi_static]\nmin_machines = 1"), jobs);
  EXPECT_NEAR(minimum.paid_gpu_seconds, 9 * 86400, 200);

  auto config = two_shapes();
  config.pools[0].windows = {{"office", {1}, 9h, 11h, "UTC", 1, {"vision"}, 0s, {"flex8"}}};
  const auto occurrence = [](const Pool& pool, const RecurringWindow& window, Time now) {
    return next_occurrence(pool, window, *date::locate_zone("UTC"), now);
  };
  EXPECT_NEAR(replayed(config, jobs, {}, {occurrence}).paid_by_use[Use::kWindow], 8 * 7020, 80);
}

TEST(Replay, SkippingIdleTimeGivesWhatAPassEverySecondGives) {
  const auto config = two_shapes("[{}.semi_static]\nhorizon = '15m'");
  auto jobs = bursts(1, 10, 30min);
  for (auto& job : jobs) job.runs_for = std::min<Seconds>(job.runs_for, 10min);
  const auto skipped = replayed(config, jobs);
  const auto stepped = replayed(config, jobs, {}, {.longest_step = 1s});
  EXPECT_NEAR(skipped.wasted_gpu_seconds(), stepped.wasted_gpu_seconds(),
              stepped.wasted_gpu_seconds() / 100.0);
  EXPECT_NEAR(skipped.mean_wait(), stepped.mean_wait(), 1);
}

TEST(Baselines, CostWhatArithmeticSays) {
  using Kind = Baseline::Kind;
  const auto config = two_shapes("[{}.semi_static]");
  // The second comes 4 minutes after the first has ended, and the third beside the second.
  const History history{.jobs = {past(0s, 600s), past(1020s, 600s), past(1030s, 100s)}};
  const auto baselines = run_baselines(config, place_history(config, history), {});
  const auto expect = [&](Kind kind, Seconds timeout, std::int64_t paid,
                          const std::vector<Seconds>& waits) {
    const auto found = std::ranges::find_if(
        baselines, [&](const Baseline& b) { return b.kind == kind && b.timeout == timeout; });
    ASSERT_NE(found, baselines.end());
    EXPECT_EQ(found->outcome.paid_gpu_seconds, paid);
    EXPECT_EQ(found->outcome.waits, waits);
  };
  expect(Kind::kMachinePerJob, 0s, 1300 + 3 * 180, {180s, 180s, 180s});
  expect(Kind::kTimeoutExact, 1min, 1300 + 3 * 240, {180s, 180s, 180s});
  expect(Kind::kTimeoutExact, 5min, 1920 + 580, {180s, 0s, 180s});
  expect(Kind::kTimeoutLargest, 1min, std::int64_t{8} * 2 * 840, {180s, 180s, 170s});
  expect(Kind::kTimeoutLargest, 5min, std::int64_t{8} * 1920, {180s, 0s, 0s});
  expect(Kind::kFixedFleet, 0s, std::int64_t{8} * 1620, {0s, 0s, 0s});

  // Halfway between the exact shapes' timeouts of 3 and 5 minutes.
  const double halfway = (1300 + 3 * 360 + 2500) / 2.0;
  EXPECT_NEAR(timeout_waste_at(baselines, 150).value(), 100 * (halfway - 1300) / 1300, 0.01);
  EXPECT_EQ(timeout_waste_at(baselines, 59), std::nullopt);
}

TEST(Baselines, OurDefaultsWasteLessThanAnyTimeoutThatWaitsAsLittle) {
  const auto config = two_shapes("[{}.semi_static]");
  History history{.jobs = bursts(2, 60, kDay)};
  std::ranges::stable_sort(history.jobs, {}, &PastJob::submit);
  for (const Seconds delay : {0h, 1h}) {
    const Assumptions assumed{.queue_delays = {{"", delay}}};
    const auto ours = replayed(config, history.jobs, assumed);
    const auto baselines = run_baselines(config, place_history(config, history), assumed);
    EXPECT_LT(ours.waste_percent(), 0.75 * timeout_waste_at(baselines, ours.mean_wait()).value());
  }
}

}  // namespace
}  // namespace capacity::model
