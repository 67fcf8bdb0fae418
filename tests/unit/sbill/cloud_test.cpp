#include "sbill/corrections.h"
#include "tests/unit/sbill/cloud_rig.h"
#include "tests/unit/sbill/desk.h"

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
  config.billing.rates = {{.gpu = "a100", .rate = Money{1}}};
  EXPECT_EQ(to_cents(total().cost), Money{800'000});
  config.billing.rates.push_back({.pool = "gpu", .rate = Money{7'200'000}});
  EXPECT_EQ(to_cents(total().cost), Money{1'600'000});
}

TEST_F(OnCloudMachines, AJobCancelledWhileItWaitsPaysNothing) {
  run(1, "gpu-excl", 0, 181, 8);
  record(1).started = false;
  stint(Use::kLostRace, 181, 191);
  EXPECT_EQ(seconds(), (Seen{{"a: waiting", 1448}, {": overhead (lost race)", 80}}));
}

TEST_F(OnCloudMachines, AJobPaysNothingUntilAllItsNodesAreUp) {
  auto& job = run(1, "gpu-excl", 0, 100, 16);
  job.nodes = names.of("n[1-2]");
  job.node_count = 2;
  auto& seen = record(1);
  seen.started = false;
  stint(Use::kJob, 10, 100, 1, "n1");
  EXPECT_EQ(seconds(), (Seen{{"a: waiting", 1600}, {": overhead (boot)", 720}}));
  stint(Use::kJob, 60, 100, 1, "n2");
  EXPECT_EQ(seconds().at("a: waiting"), 1600) << "a slurmd never registered";
  seen.started = true;
  EXPECT_EQ(seconds().at("a: unknown"), 640);
}

TEST_F(OnCloudMachines, ADaysLongWaitIsNoRunaway) {
  auto& job = run(1, "gpu-excl", 0, 500'100, 8);
  job.state = RowState::kRunning;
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
  run(1, "gpu-user", 0, 100, 1).state = RowState::kNodeFailed;
  stint(Use::kLocked, 0, 100);
  run(2, "gpu-excl", 0, 10, 8).state = RowState::kJobError;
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
  job.state = RowState::kNodeFailed;
  record(1).verdict = Verdict::kPreempted;
  stint(Use::kJob, 0, 100, 1, "n1");
  stint(Use::kJob, 0, 130, 1, "n2");
  stint(Use::kLost, 100, 105, 0, "");
  EXPECT_EQ(seconds(), (Seen{{"a: unknown", 1600},
                             {"a: site fault (lost machine)", 240},
                             {": site fault (lost machine)", 40}}));
}

TEST_F(OnCloudMachines, ASharedJobPaysForTheLargestOfItsShares) {
  run(1, "gpu-semi", 0, 100, 1).memory_mb = 95'000 / 2;
  run(2, "gpu-semi", 0, 100, 1, "b").cpus = 36;
  stint(Use::kShared, 0, 100);
  const Seen jobs{
      {"a: unknown", 100}, {"a: held (memory)", 300}, {"b: unknown", 100}, {"b: held (CPUs)", 200}};
  auto all = jobs;
  all[": overhead (warm and idle)"] = 100;
  EXPECT_EQ(seconds(), all);
  EXPECT_EQ(to_cents(total().cost), Money{700'000});
  ledger = {};
  EXPECT_EQ(seconds(), jobs);
  EXPECT_EQ(to_cents(total().cost), Money{1'750'000});
}

TEST_F(OnCloudMachines, SharesOfMoreThanAMachineAreChargedAndItIsPaidForOnce) {
  run(1, "gpu-semi", 0, 100, 1).memory_mb = 95'000;
  run(2, "gpu-semi", 0, 100, 1, "b").cpus = 96;
  stint(Use::kShared, 0, 100);
  EXPECT_EQ(to_cents(total().cost), Money{1'600'000});
  EXPECT_EQ(to_cents(total().paid), Money{400'000});
}

TEST_F(OnCloudMachines, ARunThatWasQuotedForItsGpusAlonePaysForThoseAlone) {
  run(1, "gpu-semi", 0, 100, 1).memory_mb = 95'000;
  stint(Use::kShared, 0, 100);
  auto& quoted = record(1);
  EXPECT_EQ(to_cents(total().cost), Money{100'000});
  quoted.limit = 1h;
  EXPECT_EQ(to_cents(total().cost), Money{800'000});
}

TEST_F(OnCloudMachines, NothingOfARunIsChargedAboveItsQuotedRate) {
  config.billing.rates = {{.pool = "gpu", .rate = Money{36'000'000}}};
  run(1, "gpu-user", 0, 100, 2);
  record(1).most_rate = Money{7'200'000};
  stint(Use::kLocked, 0, 100);
  stint(Use::kKept, 100, 150, 1, "").account = "a";
  EXPECT_EQ(to_cents(total().cost), Money{2'400'000});
  config.billing.rates.clear();
  EXPECT_EQ(to_cents(total().cost), Money{1'200'000});
}

TEST_F(OnCloudMachines, TimePastTheLimitIsTheSites) {
  auto& job = run(1, "gpu-excl", 10, 170, 8);
  stint(Use::kJob, 10, 170, 1);
  auto& quoted = record(1);
  EXPECT_EQ(seconds().at("a: unknown"), 8 * 160);
  quoted.limit = 1min;
  EXPECT_EQ(seconds().at("a: unknown"), 8 * 60);
  EXPECT_EQ(seconds().at("a: overhead (past its limit)"), 8 * 100);
  job.suspended = 30s;
  EXPECT_EQ(seconds().at("a: unknown"), 8 * 60);
  EXPECT_EQ(seconds().at("a: overhead (past its limit)"), 8 * 70);
  job.limit = 2min;  // an operator raised it
  EXPECT_EQ(seconds().at("a: unknown"), 8 * 120);
}

TEST_F(OnCloudMachines, TheLimitRunsOnThroughAResize) {
  run(1, "gpu-excl", 0, 200, 8).resized = true;
  run(1, "gpu-excl", 200, 330, 8).submit = at(200);
  stint(Use::kJob, 0, 330, 1);
  auto& quoted = record(1);
  quoted.limit = 5min;
  quoted.nodes = {{"n", at(0), at(330)}};
  EXPECT_EQ(seconds().at("a: overhead (past its limit)"), 8 * 30);
  runs.erase(runs.begin());
  EXPECT_EQ(seconds().at("a: overhead (past its limit)"), 8 * 30);
}

TEST_F(OnCloudMachines, ARunWithNoMachineInTheBooksIsAMismatchUnlessItOnlyWaited) {
  const RunRecord waited{.key = {{1}, at(0)}, .nodes = {{"n"}}};
  const RunRecord ran{.key = waited.key, .nodes = {{"n", at(5)}}, .started = true};
  const RunRecord just_started{.key = waited.key, .nodes = {{"n", at(7200)}}, .started = true};
  const struct {
    const char* why;
    RowState state;
    std::vector<RunRecord> records;
    int now;
    int served_until;
    std::size_t want;
  } cases[] = {
      {"the ledger was lost", RowState::kEnded, {}, 9000, 0, 1},
      {"the same, while it runs", RowState::kRunning, {}, 7200, 0, 1},
      {"its stints were lost", RowState::kEnded, {ran}, 9000, 0, 1},
      {"the ledger is from an old backup", RowState::kEnded, {ran}, 9000, 1000, 1},
      {"it only waited", RowState::kEnded, {waited}, 9000, 0, 0},
      {"it still waits", RowState::kRunning, {waited}, 7200, 0, 0},
      {"it started after sacct was asked", RowState::kRunning, {just_started}, 7201, 0, 0},
      {"it ended before the broker could look", RowState::kEnded, {}, 7201, 0, 0},
      {"it is the site's fault anyway", RowState::kNodeFailed, {}, 9000, 0, 0},
      {"Slurm was late to see its machine go", RowState::kEnded, {ran}, 9000, 7000, 0},
  };
  for (const auto& c : cases) {
    for (const bool shared : {false, true}) {
      SCOPED_TRACE(c.why);
      CloudRig rig;
      rig.run(1, shared ? "gpu-semi" : "gpu-excl", 0, 7200, 8).state = c.state;
      rig.ledger.books.runs = c.records;
      rig.ledger.now = at(c.now);
      if (c.served_until > 0) rig.stint(shared ? Use::kShared : Use::kJob, 0, c.served_until, 1);
      rig.price();
      EXPECT_EQ(rig.mismatches.size(), c.want);
    }
  }
}

TEST_F(OnCloudMachines, AJobThatWasJustAllocatedIsNoMismatch) {
  run(1, "gpu-excl", 0, 2, 8).state = RowState::kRunning;
  ledger.now = at(2);
  EXPECT_EQ(seconds(), (Seen{{"a: waiting", 16}}));
  EXPECT_THAT(mismatches, IsEmpty());
}

TEST_F(OnCloudMachines, ARunWithNoRowIsAMismatchInItsOwnPeriodOnly) {
  ledger.books.runs = {
      {.key = {{1}, at(0)}, .pool = "gpu", .nodes = {{"n", at(5)}}, .started = true}};
  stint(Use::kJob, 0, 1002, 1);
  price({at(1000), at(2000)});
  EXPECT_THAT(mismatches, IsEmpty());
  price();
  ASSERT_EQ(mismatches.size(), 1U);
  EXPECT_EQ(mismatches[0].lack, Mismatch::Lack::kRow);
  credits = {{.job = mismatches[0].job, .when = mismatches[0].when}};
  price();
  EXPECT_THAT(mismatches, IsEmpty());
}

TEST_F(OnCloudMachines, ACreditWritesAMismatchOffIfItCoversAllOfIt) {
  credits = {{.job = run(1, "gpu-excl", 0, 100, 8).job, .when = {at(0), at(99)}}};
  EXPECT_THAT(seconds(), IsEmpty());
  EXPECT_EQ(mismatches.size(), 1U);
  credits[0].when.to = at(100);
  EXPECT_EQ(seconds(), (Seen{{"a: site fault (refund)", 800}}));
  EXPECT_THAT(mismatches, IsEmpty());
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
  ledger.access = CloudBooks::Access::kUnreachable;
  EXPECT_THAT(seconds(), IsEmpty());
  EXPECT_THAT(problems.errors(), ElementsAre(HasSubstr("job 1 is not billed")));
  ledger.access = CloudBooks::Access::kIgnored;
  EXPECT_EQ(to_cents(total().cost), Money{2'000'000});
}

TEST_F(OnCloudMachines, AnotherClustersJobTakesNothingOfOurMachines) {
  ledger.books.cluster = "birch";
  config.billing.rates = {{.rate = Money{36'000'000}}};
  stint(Use::kJob, 0, 100, 1);
  record(1).pool = "gpu";
  run(1, "gpu", 0, 100, 8, "ours").cluster = names.of("birch");
  // The rig takes rows with one id that stand together for one job.
  run(2, "site", 0, 0, 0);
  run(1, "gpu", 0, 50, 2, "theirs").cluster = names.of("rowan");
  std::map<std::string, Wide> costs;
  for (const auto& [line, amounts] : price()) costs[names[line.account]] += amounts.cost;
  EXPECT_EQ(to_cents(costs["ours"]), Money{800'000});
  EXPECT_EQ(to_cents(costs["theirs"]), Money{1'000'000});
  EXPECT_THAT(mismatches, IsEmpty());
}

TEST_F(OnCloudMachines, AMachineKeptAfterARunHasThatRunsFactor) {
  config.billing.rates = {{.qos = "low", .factor = Factor{500'000}}};
  record(1).qos = "low";
  stint(Use::kKept, 0, 100, 1).account = "a";
  EXPECT_EQ(to_cents(total().cost), Money{400'000});
}

TEST_F(OnCloudMachines, LateSamplesAndPurgedJobsCorrectNothingButALateFaultDoes) {
  run(1, "gpu-semi", 0, 100, 2);
  stint(Use::kShared, 0, 100).account = "team";
  const auto billed = price();
  Site site({}, at(0));
  const auto corrected = [&] {
    Corrections corrections(site);
    const auto dated = [&](Line line) {
      line.day = zone.day_of(at(0));
      return line;
    };
    for (const auto& [line, amounts] : billed) corrections.add_billed(dated(line), amounts, false);
    for (const auto& [line, amounts] : price()) corrections.add_current(dated(line), amounts);
    for (const auto& one : runs) corrections.saw(one);
    return corrections.lines({at(0), at(86'400)}, true, [](const auto&) { return ""; });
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
