#include <gmock/gmock.h>

#include "tests/simulator/world.h"

// What happens to a job between its allocation and its start, and to what it leaves behind.
namespace capacity::model {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

Job& in_slurm(World& w, JobId id) { return w.slurm.cluster.jobs.at(id); }

std::string told(World& w, JobId id) { return w.ask(api::Why{w.job(id).label}).value().text; }

Submission quoted(Submission job, int gpus) {
  const Money rate{2'500'000};
  job.tag.quote = Quote{cost_of(rate, gpus, job.limit), cost_of(rate, gpus, 1h), rate};
  return job;
}

TEST(Waiting, AHeldJobIsTakenBackAndOrdersAgainOnceReleased) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(10s);
  in_slurm(w, job).held = true;
  w.cloud.stock.clear();
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_TRUE(w.is(job, kPending));
  in_slurm(w, job).held = false;
  EXPECT_TRUE(w.reaches(job, kRunning, 1min));
}

TEST(Waiting, AHeldJobThatCannotBeRequeuedGetsNoMachineAndIsNotEnded) {
  World w;
  w.cloud.stock["flex"] = 0;
  auto srun = exclusive_job();
  srun.requeueable = false;
  const auto job = w.submit(srun);
  w.run_for(10s);
  in_slurm(w, job).held = true;
  w.run_for(10min);
  EXPECT_TRUE(w.is(job, kWaiting));
  EXPECT_TRUE(w.cloud.is_empty());
  EXPECT_THAT(told(w, job), HasSubstr("is held, and gets no machine until `scontrol release 1`"));
  w.cloud.stock.clear();
  in_slurm(w, job).held = false;
  EXPECT_TRUE(w.reaches(job, kRunning));
}

TEST(Waiting, HoldingOneJobOfAWarmNodeLeavesTheOtherInPlace) {
  World w;
  w.cloud.stock["flex"] = 0;
  auto srun = small_job();
  srun.requeueable = false;
  const auto stays = w.submit(srun);
  const auto held = w.submit(small_job());
  w.run_for(10s);
  in_slurm(w, held).held = true;
  w.run_for(10s);
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(stays, kRunning));
  EXPECT_TRUE(w.is(held, kPending));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
}

TEST(Waiting, ADeadlineEndsAJobOrShortensOneWithATimeMin) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto rigid = w.submit(exclusive_job());
  const auto supple = w.submit(exclusive_job());
  const auto deadline = w.now + 70min;
  in_slurm(w, rigid).deadline = in_slurm(w, supple).deadline = deadline;
  in_slurm(w, supple).least_time = 10min;
  w.run_for(9min);
  EXPECT_TRUE(w.is(rigid, kWaiting));
  w.run_for(2min);
  EXPECT_THAT(told(w, rigid),
              HasSubstr("no machine came in time to run for 1h before its --deadline"));
  w.run_for(19min);
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(supple, kRunning));
  EXPECT_LE(w.job(supple).start + w.job(supple).limit, deadline);
  EXPECT_GE(w.job(supple).limit, 38min);
}

// While its EpilogSlurmctld runs, Slurm shows such a job with a start time and no nodes.
TEST(Waiting, ACancelledJobThatListsNoNodesNeverStarted) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(1min);
  w.slurm.cancel(job, w.now);
  in_slurm(w, job).nodes.clear();
  w.run_for(5s);
  const auto& run = w.state().jobs.runs.all().at(w.job(job).run());
  EXPECT_TRUE(run.ended);
  EXPECT_FALSE(run.started);
}

TEST(Waiting, AJobThatOutgrowsItsQuoteIsHeldUntilItsOwnerAccepts) {
  World w;
  const auto job = w.submit(quoted(exclusive_job({"plain"}, 2), 8));
  w.run_for(1min);
  EXPECT_THAT(w.cloud.placed, IsEmpty());
  EXPECT_THAT(told(w, job), HasSubstr("it could cost $40.00 and not $20.00"));
  in_slurm(w, job).held = false;
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(36s);
  EXPECT_THAT(told(w, job),
              HasSubstr("quoted at most $40.00 a run. This run has cost about $0.40"));
}

TEST(Waiting, ARunKeepsItsQuotedRateWhenTheSiteRaisesIt) {
  auto config = example_config();
  config.billing.rates.push_back({.pool = "a100", .rate = Money{9'000'000}});
  World w(config);
  const auto job = w.submit(quoted(exclusive_job(), 8));
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(2s);
  const auto& run = w.state().jobs.runs.all().at(w.job(job).run());
  EXPECT_EQ(run.record.most_rate, Money{2'500'000});
  EXPECT_EQ(run.per_hour, Money{20'000'000});
}

TEST(Orphans, ARequeuedJobKeepsItsPlaceAndThenItsMachine) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(10s);
  w.slurm.requeue(job, w.now);
  ASSERT_TRUE(w.reaches(job, kWaiting));
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(5s);
  w.slurm.requeue(job, w.now);
  ASSERT_TRUE(w.reaches(job, kEnded));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }, 1min));
}

TEST(Orphans, ARequeuedJobGetsItsMachineBackFromAShortJob) {
  auto config = example_config();
  config.pools[0].max_machines = 1;
  config.pools[0].boot_allowance = 10min;
  World w(config);
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  auto brief = exclusive_job();
  brief.runs_for = 5s;
  const auto urgent = w.submit(brief);
  w.run_for(5s);
  w.slurm.requeue(job, w.now);
  ASSERT_TRUE(w.reaches(urgent, kEnded));
  ASSERT_TRUE(w.is(job, kPending));
  ASSERT_TRUE(w.reaches(job, kEnded));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
}

TEST(Orphans, AMachineThatWasHandedOnOutlastsASlowRequeue) {
  auto config = example_config();
  config.pools[0].max_machines = 2;
  config.pools[0].boot_allowance = 10min;
  World w(config);
  w.submit(exclusive_job({"flex"}, 2));
  const auto job = w.submit(exclusive_job({"flex"}, 2));
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(5s);
  // Slurm gives it a new submit time only once it has left its last node.
  const auto first = w.job(job).submit;
  w.slurm.requeue(job, w.now);
  const auto second = std::exchange(in_slurm(w, job).submit, first);
  w.run_for(20s);
  in_slurm(w, job).submit = second;
  ASSERT_TRUE(w.reaches(job, kEnded));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
}

TEST(Orphans, AMachineThatAJobHandsBackStaysUntilItsStepsHaveEnded) {
  World w;
  const auto job = w.submit(exclusive_job({"plain"}, 2));
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(5s);
  w.slurm.shrink(job, w.now);
  w.run_for(4s);
  EXPECT_EQ(w.cloud.machines_up(), 2);
  w.run_for(20s);
  EXPECT_EQ(w.cloud.machines_up(), 1);
}

TEST(Orphans, APlaceInTheQueueGoesToTheNextJobOnlyIfItsLeaseWillDo) {
  for (const auto& [limit, orders] : {std::pair(30min, 1), std::pair(300min, 2)}) {
    auto config = example_config();
    config.pools[0].max_machines = 1;
    World w(config);
    w.cloud.stock["flex"] = 0;
    const auto first = w.submit(exclusive_job());
    auto next = exclusive_job();
    next.limit = limit;
    const auto second = w.submit(next);
    w.run_for(10s);
    w.slurm.cancel(first, w.now);
    w.run_for(1min);
    w.cloud.stock.clear();
    ASSERT_TRUE(w.reaches(second, kRunning));
    EXPECT_THAT(w.cloud.placed, SizeIs(orders));
  }
}

TEST(Orphans, ASecondJobStartsOnAJoiningMachineOnlyIfThatSuitsIt) {
  for (const auto* source : {"spot", "plain"}) {
    auto config = example_config();
    config.pools[0].max_machines = 1;
    World w(config);
    const auto first = w.submit(exclusive_job({"spot"}));
    const auto second = w.submit(exclusive_job({source}));
    ASSERT_TRUE(w.run_until([&] {
      return std::ranges::any_of(w.state().fleet.machines(),
                                 [](const auto& entry) { return entry.second.run.has_value(); });
    }));
    w.slurm.cancel(first, w.now);
    ASSERT_TRUE(w.reaches(second, kRunning));
    EXPECT_EQ(w.vm_of(second).source, source);
  }
}

TEST(Overtaking, JobsThatOnlyWaitMakeWayForOneThatAnotherSourceServes) {
  World w;
  w.cloud.stock["flex"] = 0;
  std::vector<JobId> crowd(9);
  for (auto& job : crowd) job = w.submit(exclusive_job());
  w.run_for(10s);
  const auto job = w.submit(exclusive_job({"plain"}, 2));
  ASSERT_TRUE(w.reaches(job, kRunning, 2min));
  for (std::size_t i = 0; i < crowd.size(); ++i) {
    EXPECT_EQ(w.job(crowd[i]).restarts, i == 4 || i == 5 ? 1 : 0)
        << "the last two in line make way";
  }
  EXPECT_THAT(told(w, crowd[5]),
              HasSubstr("gave its nodes to a job that plain could serve at once"));
  w.cloud.stock.clear();
  EXPECT_TRUE(w.reaches(crowd[5], kEnded));
}

TEST(Overtaking, WaitersKeepHalfOfThePool) {
  World w;
  w.cloud.stock["flex"] = 0;
  std::vector<JobId> crowd(6);
  for (auto& job : crowd) job = w.submit(exclusive_job());
  w.run_for(10s);
  auto other = exclusive_job({"plain"});
  other.runs_for = 50min;
  for (int i = 0; i < 6; ++i) w.submit(other);
  w.run_for(20min);
  EXPECT_EQ(w.cloud.machines_up(), 3);
  EXPECT_EQ(std::ranges::count_if(crowd, [&](JobId job) { return w.is(job, kWaiting); }), 3);
}

TEST(Overtaking, NobodyMakesWayForAJobThatWouldOnlyWaitToo) {
  World w;
  w.cloud.stock["flex"] = 0;
  std::vector<JobId> crowd(6);
  for (auto& job : crowd) job = w.submit(exclusive_job());
  w.run_for(10s);
  const auto job = w.submit(exclusive_job({"flex", "plain"}));
  w.run_for(4min);
  EXPECT_THAT(w.cloud.placed, SizeIs(6));
  EXPECT_TRUE(w.reaches(job, kRunning, 3min)) << "once it has waited as long as flex's `wait`";
}

TEST(Overtaking, JobsForTwoQueuesDoNotTakeTurnsForEver) {
  auto config = example_config();
  Pool& pool = config.pools[0];
  pool.max_machines = 1;
  pool.sources[1].traits = pool.sources[0].traits;
  World w(config);
  w.cloud.stock = {{"flex", 0}, {"plain", 0}};
  w.submit(exclusive_job({"flex"}));
  w.submit(exclusive_job({"plain"}));
  w.run_for(30min);
  EXPECT_THAT(w.cloud.placed, SizeIs(2));
}

TEST(Losses, APreemptionIsChargedWhoeverNoticesFirst) {
  for (const bool broker_is_up : {true, false}) {
    World w;
    auto spot = exclusive_job({"spot"});
    spot.runs_for = 50min;
    spot.requeueable = false;
    const auto job = w.submit(spot);
    ASSERT_TRUE(w.reaches(job, kRunning));
    w.run_for(1min);
    if (!broker_is_up) w.broker.stop();
    w.cloud.end(w.vm_of(job), CloudMachine::State::kPreempted, w.now);
    ASSERT_TRUE(w.reaches(job, kEnded));
    if (!broker_is_up) w.broker.start();
    ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
    EXPECT_EQ(w.state().jobs.runs.all().at(w.job(job).run()).record.verdict, Verdict::kPreempted);
    EXPECT_GT(w.state().jobs.spent.at(job), Money{});
    EXPECT_THAT(told(w, job), HasSubstr("was preempted by the cloud"));
    EXPECT_EQ(std::ranges::count(w.stints, Use::kFault, &Stint::use), 0);
  }
}

TEST(Losses, AJobThatEndsInALongOutageIsNotFreeBecauseItsLeaseRanOut) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(5s);
  w.broker.stop();
  w.run_for(2h);
  w.broker.start();
  w.run_for(1min);
  EXPECT_EQ(w.broker.real().ledger->find_run(job, 0).value()->record.verdict, Verdict::kNone);
}

TEST(Losses, AJobThatAFailedJoinEndsOrdersNoMoreAndKeepsTheCause) {
  World w;
  w.cloud.failure = Boot::kSlurmdSilent;
  w.cloud.failing_boots = 1;
  auto srun = exclusive_job({"plain"});
  srun.requeueable = false;
  const auto job = w.submit(srun);
  ASSERT_TRUE(w.reaches(job, kEnded));
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  const auto& attempts = w.state().jobs.runs.all().at(w.job(job).run()).attempts;
  ASSERT_THAT(attempts, SizeIs(1));
  EXPECT_THAT(attempts[0].outcome, HasSubstr("failed to boot"));
}

TEST(Losses, ARunThatAnAdminsDownRequeuesIsExplainedAndFree) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(30s);
  const auto name = w.job(job).nodes.front();
  w.slurm.cluster.nodes.at(name).down = true;
  w.slurm.cluster.nodes.at(name).taken_out = w.now;
  w.slurm.fail_jobs_on(name, w.now);
  in_slurm(w, job).held = true;
  w.run_for(5s);
  EXPECT_THAT(told(w, job), HasSubstr("was set DOWN"));
  EXPECT_THAT(told(w, job), HasSubstr("Its last run is not charged"));
  EXPECT_EQ(w.state().jobs.spent.get(job), Money{});
}

TEST(Waiting, WhyGivesTheCeilingOfARaisedLimit) {
  World w;
  const auto job = w.submit(quoted(exclusive_job(), 8));
  ASSERT_TRUE(w.reaches(job, kRunning));
  EXPECT_THAT(told(w, job), Not(HasSubstr("now has")));
  in_slurm(w, job).limit = 63min;
  EXPECT_THAT(told(w, job), HasSubstr("With the time limit that it now has, that is $21.00."));
}

TEST(Losses, AGpuErrorIsNotBlamedForALaterCancel) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(2s);
  w.callers.meter(w.job(job), {.kind = MeterRecord::Kind::kXid, .gpus = {0}, .xid = 13});
  w.run_for(2s);
  w.slurm.cancel(job, w.now);
  w.run_for(2s);
  EXPECT_THAT(told(w, job), Not(HasSubstr("Xid")));
}

}  // namespace
}  // namespace capacity::model
