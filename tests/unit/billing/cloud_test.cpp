#include "core/billing/corrections.h"
#include "tests/unit/billing/cloud_rig.h"
#include "tests/unit/billing/desk.h"

namespace capacity::billing {
namespace {

using Seen = std::map<std::string, std::int64_t>;

struct OnCloudMachines : ::testing::Test, CloudRig {};

TEST_F(OnCloudMachines, AJobPaysFromItsPrologToSlurmsEndAtTheLedgersRate) {
  run(1, "gpu-excl", 100, 200, 8);
  record(1).nodes = {{"n", at(110), at(199)}};
  stint(Use::kBoot, 50, 90);
  stint(Use::kJob, 90, 205, 1);
  stint(Use::kIdle, 205, 210);
  EXPECT_EQ(seconds(), (Seen{{"a: unknown", 720},
                             {"a: waiting", 880},
                             {": overhead (boot)", 520},
                             {": overhead (warm and idle)", 40}}));
  EXPECT_EQ(to_cents(total().cost), Money{720'000});
  EXPECT_EQ(to_cents(total().paid), Money{640'000});
}

TEST_F(OnCloudMachines, OnlyADatedRateForThePoolReplacesTheLedgers) {
  run(1, "gpu-excl", 0, 100, 8);
  stint(Use::kJob, 0, 100, 1);
  config.billing.rates = {{.gpu = "a100", .rate = {1}}};
  EXPECT_EQ(to_cents(total().cost), Money{800'000});
  config.billing.rates.push_back({.pool = "gpu", .rate = {7'200'000}});
  EXPECT_EQ(to_cents(total().cost), Money{1'600'000});
}

TEST_F(OnCloudMachines, AJobCancelledWhileItWaitsPaysNothing) {
  run(1, "gpu-excl", 0, 181, 8);
  stint(Use::kLostRace, 181, 191);
  EXPECT_EQ(seconds(), (Seen{{"a: waiting", 1448}, {": overhead (lost race)", 80}}));
}

TEST_F(OnCloudMachines, AJobPaysNothingUntilAllItsNodesAreUp) {
  auto& job = run(1, "gpu-excl", 0, 100, 16);
  job.nodes = names.of("n[1-2]");
  job.node_count = 2;
  stint(Use::kJob, 10, 100, 1, "n1");
  EXPECT_EQ(seconds(), (Seen{{"a: waiting", 1600}, {": overhead (boot)", 720}}));
  stint(Use::kJob, 60, 100, 1, "n2");
  EXPECT_EQ(seconds().at("a: unknown"), 640);
}

TEST_F(OnCloudMachines, ADaysLongWaitIsNoRunaway) {
  auto& job = run(1, "gpu-excl", 0, 500'100, 8);
  job.state = State::kRunning;
  job.limit = 1h;
  stint(Use::kJob, 500'000, 0, 1).to.reset();
  EXPECT_EQ(seconds().at("a: unknown"), 800);
  EXPECT_THAT(problems.warnings(), IsEmpty());
}

TEST_F(OnCloudMachines, JobsOnASharedMachinePayForTheirOwnGpus) {
  run(1, "gpu-semi", 0, 100, 2);
  run(2, "gpu-semi", 50, 150, 1, "b");
  stint(Use::kShared, 0, 200);
  EXPECT_EQ(seconds(), (Seen{{"a: unknown", 200},
                             {"b: unknown", 100},
                             {"b: waiting", 50},
                             {": overhead (warm and idle)", 1300}}));
  ledger.books.whole = false;
  EXPECT_FALSE(seconds().contains(": overhead (warm and idle)"));
}

TEST_F(OnCloudMachines, TheEarliestJobOnALockedMachineHoldsTheRest) {
  run(1, "gpu-user", 0, 100, 2);
  run(2, "gpu-user", 50, 150, 1, "b");
  stint(Use::kLocked, 0, 200);
  const auto all = seconds();
  EXPECT_EQ(all.at("a: held (user-exclusive)"), 6 * 50 + 5 * 50);
  EXPECT_EQ(all.at("b: held (user-exclusive)"), 7 * 50);
  EXPECT_EQ(all.at(": overhead (warm and idle)"), 8 * 50);
}

TEST_F(OnCloudMachines, KeptAndWindowMachinesAreHeldByTheirAccount) {
  run(1, "gpu-semi", 0, 100, 2, "b");
  stint(Use::kShared, 0, 100).account = "team";
  stint(Use::kWindow, 100, 110).account = "team";
  stint(Use::kKept, 0, 10, 9, "").account = "a";
  stint(Use::kUnusedReservation, 0, 10, 0, "").count = 2;
  EXPECT_EQ(seconds(), (Seen{{"b: unknown", 200},
                             {"team: held (window)", 680},
                             {"a: held (kept)", 80},
                             {": overhead (unused reservation)", 160}}));
}

TEST_F(OnCloudMachines, AUserWithNoAccountStillPaysForAKeptMachine) {
  stint(Use::kKept, 0, 10, 9, "").user = "user1";
  EXPECT_EQ(seconds(), (Seen{{": held (kept)", 80}}));
}

TEST_F(OnCloudMachines, APoolThatLeftTheConfigIsStillBilledFromTheLedger) {
  config.pools.clear();
  run(1, "gpu-excl", 0, 100, 8);
  record(1).pool = "gpu";
  stint(Use::kJob, 90, 100, 1);
  EXPECT_EQ(to_cents(total().cost), Money{80'000});
}

TEST_F(OnCloudMachines, TheSitesFaultsAreTheSites) {
  run(1, "gpu-user", 0, 100, 1).state = State::kNodeFailed;
  stint(Use::kLocked, 0, 100);
  run(2, "gpu-excl", 0, 10, 8).state = State::kJobError;
  record(2).verdict = Verdict::kSiteFault;
  stint(Use::kJob, 0, 10, 2);
  stint(Use::kFault, 0, 5);
  EXPECT_EQ(seconds(), (Seen{{"a: site fault (node failure)", 800},
                             {"a: site fault (machine fault)", 80},
                             {": site fault (failed boot)", 40}}));
  EXPECT_TRUE(total().cost == 0);
}

TEST_F(OnCloudMachines, APreemptedRunPaysUntilItsFirstMachineWasLost) {
  auto& job = run(1, "gpu-excl", 0, 130, 16);
  job.nodes = names.of("n[1-2]");
  job.state = State::kNodeFailed;
  record(1).verdict = Verdict::kPreempted;
  stint(Use::kJob, 0, 100, 1, "n1");
  stint(Use::kJob, 0, 130, 1, "n2");
  EXPECT_EQ(seconds().at("a: unknown"), 1600);
}

TEST_F(OnCloudMachines, SamplesExplainAndChangeNothing) {
  run(1, "gpu-excl", 0, 100, 8).requested_gpus = 6;
  stint(Use::kJob, 0, 100, 1);
  const auto before = total();
  auto& samples = record(1);
  samples.sampled_gpu_seconds = 600;
  samples.idle_gpu_seconds = 300;
  EXPECT_EQ(
      seconds(),
      (Seen{
          {"a: used", 300}, {"a: idle", 100}, {"a: held (exclusive)", 200}, {"a: unknown", 200}}));
  EXPECT_TRUE(total() == before);
  samples.sampled_gpu_seconds = samples.idle_gpu_seconds = 9000;
  EXPECT_TRUE(total() == before);
}

TEST_F(OnCloudMachines, ACpuJobPaysForItsShareOfTheCores) {
  run(1, "cpu-semi", 0, 1000, 0).cpus = 4;
  auto& machine = stint(Use::kShared, 0, 1000);
  machine.pool = "cpu";
  machine.gpus = 0;
  EXPECT_EQ(to_cents(total().cost), Money{250'000});
  EXPECT_TRUE(total().gpu_time == 0);
}

TEST_F(OnCloudMachines, WithoutTheBrokerTheirJobsAreNamedAndNotBilled) {
  run(1, "gpu-excl", 0, 100, 8);
  ledger.state = Ledger::State::kUnreachable;
  EXPECT_THAT(seconds(), IsEmpty());
  EXPECT_THAT(problems.errors(), ElementsAre(HasSubstr("job 1 is not billed")));
  ledger.state = Ledger::State::kIgnored;
  EXPECT_EQ(to_cents(total().cost), Money{2'000'000});
}

TEST_F(OnCloudMachines, LateSamplesAndPurgedJobsCorrectNothingButALateFaultDoes) {
  run(1, "gpu-semi", 0, 100, 2);
  stint(Use::kShared, 0, 100).account = "team";
  const auto billed = price();
  const auto corrected = [&] {
    Corrections corrections;
    const auto dated = [&](Line line) {
      line.day = zone.day_of(at(0));
      return line;
    };
    for (const auto& [line, amounts] : billed) corrections.add_billed(dated(line), amounts);
    for (const auto& [line, amounts] : price()) corrections.add_current(dated(line), amounts);
    for (const auto& one : runs) corrections.saw(one);
    return corrections.lines(zone.day_of(at(86'400)), true);
  };
  auto& late = record(1);
  late.sampled_gpu_seconds = 100;
  EXPECT_THAT(corrected(), IsEmpty());
  late.verdict = Verdict::kSiteFault;
  Totals totals;
  for (const auto& [line, amounts] : corrected()) totals.add(line, amounts);
  EXPECT_EQ(to_cents(totals.corrections), Money{-200'000});
  runs.clear();
  EXPECT_THAT(corrected(), IsEmpty());
}

}  // namespace
}  // namespace capacity::billing
