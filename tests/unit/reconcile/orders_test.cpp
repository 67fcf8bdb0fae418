#include <gmock/gmock.h>

#include "tests/simulator/world.h"
#include "tests/unit/reconcile/one_pass.h"

namespace capacity::model {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

using To = SetNodeState::To;

std::string why(World& w, JobId id) { return w.ask(api::Why{w.job(id).label}).value().text; }

State stored(World& w) { return w.broker.real().ledger->load().value(); }

// What a broker with that state would do if Slurm showed this.
Plan plan_for(const World& w, State state, const Cluster& cluster) {
  return pass_over(w.config, state, cluster, {.now = w.now});
}

TEST(Orders, AnOutageShorterThanResumeTimeoutKeepsTheJobsPlace) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(20min);
  w.broker.stop();
  w.run_for(170s);
  w.broker.start();
  w.run_for(10min);
  EXPECT_THAT(
      why(w, job),
      HasSubstr("waited 32m in Google's queue (flex, a: out of stock).\nflex says: NONE_LEFT"));
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(job, kEnded));
  EXPECT_EQ(w.job(job).restarts, 0);
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
}

TEST(Orders, AfterALongerOutageTheTimedOutNodeIsResumedAndTheJobRuns) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(10s);
  w.broker.stop();
  w.run_for(5min);
  w.broker.start();
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(job, kEnded));
  EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }));
}

TEST(Orders, AQueueKeepsItsPlaceWhileTheNextSourceIsTriedZoneByZone) {
  World w;
  w.cloud.stock = {{"flex", 0}, {"plain/a", 0}};
  const auto job = w.submit(exclusive_job({"flex", "plain"}));
  w.run_for(290s);
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  ASSERT_TRUE(w.reaches(job, kRunning));
  EXPECT_EQ(w.vm_of(job).zone, "b");
  const auto& attempts = w.state().jobs.runs.all().at(w.job(job).run()).attempts;
  ASSERT_THAT(attempts, SizeIs(3));
  EXPECT_EQ(attempts[0].outcome, "other machines came first");
  EXPECT_EQ(attempts[1].outcome, "out of stock: NONE_LEFT");
  EXPECT_EQ(attempts[2].outcome, "granted");
}

TEST(Orders, ARefusalRestsTheZoneOnlyForOrdersAsLargeAndAReleaseEndsTheRest) {
  World w;
  w.cloud.stock["spot"] = 2;
  auto holder = exclusive_job({"spot"});
  holder.runs_for = 20min;
  holder.limit = 21min;
  const auto first = w.submit(holder);
  const auto large = w.submit(exclusive_job({"spot"}, 2));
  w.run_for(10min);
  EXPECT_LT(w.cloud.placed.size(), 20U);
  EXPECT_TRUE(w.reaches(w.submit(exclusive_job({"spot"})), kRunning, 30s));
  ASSERT_TRUE(w.reaches(first, kEnded));
  EXPECT_TRUE(w.reaches(large, kRunning, 35s));
}

Config roomy_config() {
  auto config = example_config();
  config.pools[0].max_machines = 40;
  return config;
}

TEST(Orders, ACrowdThatWasRefusedTriesAgainAFewAtATimeAndAllRunOnceThereIsStock) {
  World w(roomy_config());
  w.cloud.stock["spot"] = 0;
  auto lasting = exclusive_job({"spot"});
  lasting.runs_for = lasting.limit = 1h;
  std::vector<JobId> crowd;
  while (crowd.size() < 40) crowd.push_back(w.submit(lasting));
  w.run_for(5min);
  const auto before = w.cloud.placed.size();
  w.run_for(10min);
  // The rests have grown to a minute.
  EXPECT_LE(w.cloud.placed.size() - before, 4U * 10);
  EXPECT_THAT(why(w, crowd.back()), HasSubstr("out of stock"));
  w.cloud.stock.clear();
  ASSERT_TRUE(w.run_until([&] { return !w.state().fleet.machines().empty(); }, 61s));
  EXPECT_TRUE(w.run_until([&] { return w.state().fleet.machines().size() == 40; }, 20s));
}

TEST(Orders, ABurstAfterARefusalWaitsItsTurnAtItsFirstSource) {
  World w(roomy_config());
  w.cloud.stock["spot"] = 0;
  ASSERT_TRUE(w.reaches(w.submit(exclusive_job({"spot", "plain"})), kEnded));
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  w.cloud.stock.clear();
  std::vector<JobId> burst;
  while (burst.size() < 20) burst.push_back(w.submit(exclusive_job({"spot", "plain"})));
  for (const auto job : burst) {
    ASSERT_TRUE(w.reaches(job, kRunning));
    EXPECT_EQ(w.vm_of(job).source, "spot");
  }
}

TEST(Orders, LargeJobsThatAreRefusedLeaveASmallOneItsTrial) {
  World w(roomy_config());
  w.cloud.stock["spot"] = 0;
  for (int i = 0; i < 6; ++i) w.submit(exclusive_job({"spot"}, 2));
  const auto small = w.submit(exclusive_job({"spot"}));
  w.run_for(5min);
  w.cloud.stock["spot"] = 1;
  EXPECT_TRUE(w.reaches(small, kRunning, 3min));
}

TEST(Orders, ARequeuedJobIsHurriedOnlyOnceItHasLeftItsLastNode) {
  const auto config = example_config();
  const JobId id{1};
  Cluster cluster;
  cluster.jobs[id] = {.id = id, .partition = "a100-excl"};
  State state;
  state.jobs.memory.edit(id).move = Move{};
  const auto hurries = [&](const std::string& slurm_state) {
    cluster.jobs[id].slurm_state = slurm_state;
    return std::ssize(
        jobs_given(pass_over(config, state, cluster, {}), UpdateJob::Change::kStartNow));
  };
  EXPECT_EQ(hurries("COMPLETING"), 0);
  EXPECT_EQ(hurries("PENDING"), 1);
  EXPECT_EQ(hurries("PENDING"), 0);
}

TEST(Orders, AJobThatKeepsBeingPreemptedMovesToItsNextSource) {
  World w;
  const auto job = w.submit(exclusive_job({"spot", "plain"}));
  for (int loss = 0; loss < 2; ++loss) {
    ASSERT_TRUE(w.reaches(job, kRunning, 1min));
    ASSERT_EQ(w.vm_of(job).source, "spot");
    const auto run = w.job(job).run();
    w.vm_of(job).seen.state = CloudMachine::State::kPreempted;
    ASSERT_TRUE(w.reaches(job, kPending));
    EXPECT_EQ(w.state().jobs.runs.all().at(run).record.verdict, Verdict::kPreempted);
  }
  ASSERT_TRUE(w.reaches(job, kRunning, 1min));
  EXPECT_EQ(w.vm_of(job).source, "plain");
}

TEST(Orders, ThreeFailedBootsHoldTheJobAndPauseTheSource) {
  World w;
  w.cloud.failing_boots = 5;
  const auto job = w.submit(exclusive_job({"flex"}, 2));
  ASSERT_TRUE(w.run_until([&] { return w.job(job).held && w.is_clean(); }));
  EXPECT_THAT(w.cloud.placed, SizeIs(3));
  EXPECT_THAT(why(w, job), HasSubstr("scontrol release"));
  EXPECT_TRUE(w.alerted("source-paused"));
  w.slurm.perform(UpdateJob{job, UpdateJob::Change::kRelease}, w.now);
  w.run_for(9min);
  EXPECT_THAT(why(w, job), HasSubstr("paused"));
  EXPECT_TRUE(w.reaches(job, kRunning, 2min));
}

TEST(Orders, MaxCostCountsEarlierRuns) {
  World w;
  auto capped = exclusive_job({"spot"});
  capped.runs_for = 50min;
  capped.tag.max_cost = Money{25'000'000};
  const auto job = w.submit(capped);
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(30min);
  w.vm_of(job).seen.state = CloudMachine::State::kPreempted;
  ASSERT_TRUE(w.run_until([&] { return w.job(job).held && w.is_clean(); }));
  EXPECT_THAT(why(w, job), HasSubstr("over its --max-cost of $25.00"));
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
}

TEST(Orders, ARunOnAWarmMachineThatEndsUnseenCountsForNoMoreThanItsLimit) {
  World w;
  ASSERT_TRUE(w.reaches(w.submit(small_job()), Job::State::kEnded));
  auto brief = small_job();
  brief.limit = 6min;
  const auto job = w.submit(brief);
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.run_for(2s);
  w.broker.stop();
  w.run_for(30min);
  w.broker.start();
  ASSERT_TRUE(w.run_until([&] { return w.state().jobs.spent.contains(job); }));
  EXPECT_EQ(w.state().jobs.spent.at(job), cost_of(w.config.pools[0].rate, 1, 6min));
}

TEST(Orders, ARaisedLimitGetsALongerLeaseOrIfRunningAWarning) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(10s);
  w.slurm.cluster.jobs.at(job).limit = 5h;
  w.run_for(10s);
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(job, kRunning));
  EXPECT_GT(w.cloud.placed.back().lease, 5h);
  w.slurm.cluster.jobs.at(job).limit = 9h;
  w.run_for(2s);
  EXPECT_THAT(w.job(job).admin_comment, HasSubstr("runs past its machine's lease"));
  EXPECT_TRUE(w.alerted("lease-overrun"));
}

TEST(Orders, ATagThatAnotherToolOverwroteStillHolds) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job());
  w.run_for(5s);
  w.slurm.cluster.jobs.at(job).admin_comment = "JS1:theirs";
  w.run_for(20min);
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  EXPECT_THAT(w.job(job).admin_comment, HasSubstr("JS1:theirs"));
}

TEST(Orders, AHeterogeneousJobsComponentsStartTogetherAndOneThatWaitsBuysOnlyOnce) {
  World w;
  w.cloud.stock["flex"] = 0;
  auto component = exclusive_job({"plain"});
  component.family = {1};
  const auto quick = w.submit(component);
  component.tag.sources = {"flex"};
  const auto slow = w.submit(component);
  w.run_for(1h);
  EXPECT_TRUE(w.is(quick, kWaiting));
  EXPECT_EQ(w.cloud.machines_up(), 0);
  EXPECT_THAT(w.cloud.placed, SizeIs(2));
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(slow, kRunning));
  EXPECT_TRUE(w.reaches(quick, kRunning, 3s));
}

TEST(Orders, NothingIsReleasedWhileSlurmCannotBeReadOrListsNoJob) {
  World w;
  auto long_job = exclusive_job();
  long_job.runs_for = 50min;
  const auto job = w.submit(long_job);
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.slurmctld_up = false;
  w.run_for(10min);
  auto short_list = w.slurm.cluster;
  short_list.jobs.clear();
  auto state = stored(w);
  pass_over(w.config, state, short_list, {.now = w.now});
  EXPECT_EQ(state.fleet.machines().begin()->second.state, Machine::State::kServing);
  EXPECT_FALSE(state.jobs.runs.all().begin()->second.ended);
}

TEST(Orders, WithTheLedgerLostARunningJobKeepsItsMachineAndStraysGo) {
  World w;
  w.cloud.stock["flex"] = 1;
  auto long_job = exclusive_job();
  long_job.runs_for = 20min;
  const auto running = w.submit(long_job);
  ASSERT_TRUE(w.reaches(running, kRunning));
  const auto waiting = w.submit(exclusive_job());
  w.run_for(10s);
  w.broker.lose_ledger();
  ASSERT_TRUE(w.reaches(running, kEnded));
  EXPECT_EQ(w.job(running).slurm_state, "COMPLETED");
  EXPECT_TRUE(w.reaches(waiting, kEnded));
  EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }, 5min));
}

TEST(Orders, AnOldBackupCostsNoRunningJobItsMachineAndBooksNothingTwice) {
  World w;
  w.cloud.stock["flex"] = 1;
  auto long_job = exclusive_job();
  long_job.runs_for = 20min;
  const auto began = w.now;
  const auto early = w.submit(long_job);
  ASSERT_TRUE(w.reaches(early, kRunning));
  const auto late = w.submit(long_job);
  w.run_for(10s);
  w.broker.back_up();
  w.cloud.stock["flex"] = 2;
  ASSERT_TRUE(w.reaches(late, kRunning));
  w.broker.restore_backup();
  ASSERT_TRUE(w.run_until([&] { return w.is(late, kEnded) && w.is_clean(); }));
  for (const auto job : {early, late}) {
    EXPECT_EQ(w.job(job).slurm_state, "COMPLETED");
    EXPECT_EQ(w.job(job).restarts, 0);
  }
  std::map<std::string, Time> booked_until;
  const auto stints = w.ask(api::GetBooks{began, w.now}).value().stints;
  for (const auto& stint : stints) {
    EXPECT_EQ(
        std::exchange(booked_until.try_emplace(stint.machine, stint.from).first->second, *stint.to),
        stint.from);
  }
  EXPECT_EQ(booked_until.size(), 2U);
}

TEST(Orders, ABusyNodeWithNoMachineIsForcedDownOnlyOnceItIsSilent) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  auto cluster = w.slurm.cluster;
  for (const bool silent : {false, true}) {
    cluster.nodes.at(w.job(job).nodes[0]).silent = silent;
    EXPECT_THAT(nodes_set(plan_for(w, {}, cluster), To::kPowerDownForce), SizeIs(silent ? 1 : 0));
  }
}

TEST(Orders, ARevivedNodeWhoseAddressAnswersForAnotherIsForcedDown) {
  World w;
  const auto first = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(first, kRunning));
  const auto& serving = w.job(first).nodes[0];
  auto cluster = w.slurm.cluster;
  auto& [name, revived] = *std::ranges::find_if(
      cluster.nodes, [](const auto& entry) { return entry.second.power == Node::Power::kOff; });
  revived = cluster.nodes.at(serving);
  const auto forced = [&] {
    // Its epilog gets a moment first.
    auto state = stored(w);
    pass_over(w.config, state, cluster, {.now = w.now - 10s});
    return nodes_set(plan_for(w, std::move(state), cluster), To::kPowerDownForce);
  };
  EXPECT_EQ(forced(), std::vector{name});
  revived.address = "elsewhere";
  EXPECT_TRUE(forced().empty());
}

TEST(Orders, AJobThatRunsOnANodeThatIsOffLosesItsMachineOnlyIfItsEpilogHasRun) {
  for (const bool has_ended : {false, true}) {
    World w;
    auto lasting = exclusive_job();
    lasting.runs_for = 50min;
    const auto job = w.submit(lasting);
    ASSERT_TRUE(w.reaches(job, kRunning));
    w.run_for(5s);
    const Vm& first = w.vm_of(job);
    if (has_ended) w.callers.meter(w.job(job), {.kind = MeterRecord::Kind::kEpilog});
    if (has_ended) w.promises.excuse_lost_job(job);
    w.slurm.cluster.nodes.at(w.job(job).nodes[0]).power = Node::Power::kWaking;
    w.run_for(3min);
    EXPECT_EQ(w.job(job).restarts, has_ended ? 1 : 0);
    EXPECT_EQ(first.node.empty() || first.released, has_ended);
  }
}

TEST(Orders, ANodeThatSlurmDrainsAfterItsMachineHasGoneIsResumed) {
  World w;
  auto cluster = w.slurm.cluster;
  auto& node = cluster.nodes.begin()->second;
  for (const auto drain : {Node::Drain::kFault, Node::Drain::kAdmin}) {
    node.drain = drain;
    EXPECT_THAT(nodes_set(plan_for(w, {}, cluster), To::kResume),
                SizeIs(drain == Node::Drain::kFault ? 1 : 0));
  }
}

TEST(Orders, AServedNodeGetsBackTheAddressThatSlurmForgot) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.reaches(job, kRunning));
  const auto& name = w.job(job).nodes[0];
  auto cluster = w.slurm.cluster;
  const auto right = cluster.nodes.at(name).address;
  for (const auto& address : std::vector<std::string>{name, "255.255.255.255", right}) {
    cluster.nodes.at(name).address = address;
    std::vector<std::string> set;
    for (const auto& action : actions_of<SetAddress>(plan_for(w, stored(w), cluster)))
      set.push_back(action.address);
    EXPECT_EQ(set, address == right ? std::vector<std::string>{} : std::vector{right});
  }
}

TEST(Orders, AJobWhoseNodeSlurmHidesKeepsItsOrderBetweenSweeps) {
  World w;
  w.cloud.stock["flex"] = 0;
  w.submit(exclusive_job());
  w.run_for(5s);
  Reading reading;
  Cluster nothing;
  Touched old_news;
  reading.apply(catch_up(nothing, {.jobs = w.slurm.cluster.jobs}), old_news);
  auto state = stored(w);
  reconcile(w.config, state,
            {.now = w.now, .slurm = &reading, .sweep = false, .touched = {.pools = {"a100"}}});
  EXPECT_TRUE(state.fleet.orders().begin()->second.open());
}

TEST(Orders, ARunningJobCommitsNoMoreThanItsQuote) {
  auto config = example_config();
  config.budget.per_account = Money{40'100'000};
  World w(config);
  ASSERT_TRUE(w.reaches(w.submit(exclusive_job()), kRunning));
  EXPECT_TRUE(w.reaches(w.submit(exclusive_job()), kRunning, 40s));
}

TEST(Orders, AReadyMachineOutwaitsAFullDisk) {
  World w;
  const auto job = w.submit(exclusive_job());
  ASSERT_TRUE(w.run_until([&] { return !w.state().fleet.machines().empty(); }));
  w.broker.disk_full = true;
  w.run_for(12min);
  w.broker.disk_full = false;
  ASSERT_TRUE(w.reaches(job, kRunning));
  EXPECT_EQ(w.job(job).restarts, 0);
  EXPECT_EQ(w.cloud.vms.size(), 1U);
}

TEST(Orders, AJobThatAFullDiskHeldUpStillStartsWithLeaseToSpare) {
  for (Seconds outage = 10min; outage < 20min; outage += 1min) {
    World w;
    const auto job = w.submit(exclusive_job());
    ASSERT_TRUE(w.run_until([&] { return !w.state().fleet.machines().empty(); }));
    w.broker.disk_full = true;
    w.run_for(outage);
    w.broker.disk_full = false;
    ASSERT_TRUE(w.reaches(job, kRunning));
    EXPECT_GE(*w.vm_of(job).seen.ends, w.job(job).start + w.job(job).limit + 2min)
        << outage.count();
  }
}

TEST(Orders, ThePoolsLimitHoldsOverAllModes) {
  World w;
  w.submit(small_job());
  w.run_for(5s);
  const auto large = w.submit(exclusive_job({"plain"}, 6));
  w.run_for(30s);
  EXPECT_THAT(why(w, large), HasSubstr("for room in pool a100"));
  EXPECT_EQ(w.cloud.machines_up(), 1);
  // The warm machine is of no use to it, and must not keep it waiting once it is idle.
  EXPECT_TRUE(w.reaches(large, kRunning, 2min));
}

}  // namespace
}  // namespace capacity::model
