#include <gmock/gmock.h>

#include "capacity/placement.h"
#include "capacity/pool.h"
#include "reconcile/choose/seats.h"
#include "tests/simulator/world.h"

// The limits on a job's bids and bursts, which the seeds reach too rarely.
namespace capacity::model {
namespace {

using ::testing::HasSubstr;

// Pool h100 is a100 at twice the rate, with sources called h-flex and h-plain.
Config two_pools() {
  auto config = example_config();
  Pool& a100 = config.pools[0];
  a100.cpus = 96;
  a100.memory_mb = 640'000;
  a100.gpu = "a100";
  a100.semi_static->short_job = 1min;
  a100.keep_after_failure = 0s;
  a100.user_exclusive.reset();
  a100.sources.resize(2);
  Pool h100 = a100;
  h100.name = h100.gpu = "h100";
  h100.rate = Money{5'000'000};
  h100.semi_static->sources = {"h-plain"};
  for (auto& source : h100.sources) {
    source.name = "h-" + source.name;
    source.pool = "h100";
  }
  config.pools.push_back(std::move(h100));
  return config;
}

struct Choosers : World {
  explicit Choosers(Config site = two_pools()) : World(std::move(site)) {
    stride = 5s;
    has_choices = true;
    slurm.add_site_nodes("site", {.count = 1, .each = {8}});
    cloud.stock = {{"flex", 0}, {"plain", 0}};
  }

  JobId ask_for(const char* partitions, int gpus, const std::string& options = "",
                Seconds work = 10min) {
    const JobRequest request{.options = read_job_options("capacity: " + options, {}).value(),
                             .partitions = partitions,
                             .qos = qos,
                             .time_limit = 1h,
                             .earliest_start = now,
                             .gpus_per_node = {gpus}};
    const auto placed = place(config, request).value().value();
    const auto id =
        submit({.tag = *placed.tag, .gpus = gpus, .limit = placed.time_limit, .runs_for = work});
    slurm.cluster.jobs.at(id).qos = qos;
    return id;
  }
  JobId fill_site() { return submit({.tag = {.site = "site"}, .limit = kDay, .runs_for = kDay}); }
  std::string why(JobId id) { return ask(api::Why{std::to_string(id.value)}).value().text; }
  auto orders_at(const std::string& source) const {
    return std::ranges::count_if(cloud.vms,
                                 [&](const auto& entry) { return entry.second.source == source; });
  }

  std::string qos;  // Of the jobs that are asked for.
};

TEST(Bids, JobsThatShareAMachineBidForOneBetweenThem) {
  Choosers w;
  std::vector<JobId> jobs(8);
  for (auto& job : jobs) job = w.ask_for("a100,h100", 1);
  for (const auto job : jobs) {
    ASSERT_TRUE(w.reaches(job, kRunning, 5min));
    EXPECT_EQ(w.job(job).partition, "h100-semi");
  }
  EXPECT_EQ(w.cloud.vms.size(), 1U);
}

TEST(Bids, AQueueThatNamesNoCauseHasAHeadStart) {
  Search search{.wait = {.kind = Wait::Kind::kOrders, .places = {{"flex", "a", "Google's queue"}}}};
  EXPECT_EQ(reconciling::stalls_at(search), search.since + 1min);
  search.wait.places.front().cause = CloudError{CloudError::Kind::kNoCapacity, "none left"};
  EXPECT_EQ(reconciling::stalls_at(search), search.since + 3s);
  search.wait = {Wait::Kind::kBoot};
  EXPECT_EQ(reconciling::stalls_at(search), Time::max());
}

TEST(Bids, ABudgetThatCoversTheDearerPoolIsEnoughForBoth) {
  for (const auto& [budget, moves] : {std::pair(41, true), std::pair(39, false)}) {
    auto config = two_pools();
    config.budget.per_account = Money{budget * std::int64_t{1'000'000}};
    Choosers w(config);
    const auto job = w.ask_for("a100,h100", 8);
    EXPECT_EQ(w.reaches(job, kRunning, 20min), moves) << budget;
    EXPECT_FALSE(w.job(job).held);
    EXPECT_EQ(w.cloud.vms.size(), moves ? 1U : 0U);
  }
}

TEST(Bids, AJobThatItsBudgetKeepsOutOfOnePoolGoesToACheaperOne) {
  auto config = two_pools();
  config.budget.per_account = Money{30'000'000};
  Choosers w(config);
  w.cloud.stock.clear();
  const auto job = w.ask_for("h100,a100", 8);
  ASSERT_TRUE(w.reaches(job, kRunning, 10min));
  EXPECT_EQ(w.job(job).partition, "a100-excl");
  EXPECT_EQ(w.cloud.vms.size(), 1U);
}

TEST(Bids, APoolWhoseMachinesFailToBootIsGivenUpAndTheJobKeepsItsPlace) {
  Choosers w;
  w.cloud.failing_boots = 100;
  const auto job = w.ask_for("a100,h100", 8, "--capacity=flex,h-plain");
  w.run_for(2h);
  EXPECT_EQ(w.orders_at("h-plain"), 3);
  EXPECT_EQ(w.job(job).restarts, 0);
  EXPECT_THAT(w.why(job), HasSubstr("Pool h100 could not start it, and is not asked again."));
}

TEST(Bids, AJobThatSlurmWillNotAllocateThereReturnsToItsPlaceInTheFirstPool) {
  Choosers w;
  for (int number = 1; number <= node_count(w.config.pools[1], Mode::kExclusive); ++number) {
    w.slurm.cluster.reservations["admins"].nodes.push_back(
        node_name(w.config.pools[1], Mode::kExclusive, number));
  }
  const auto job = w.ask_for("a100,h100", 8, "--capacity=flex,h-plain");
  w.run_for(20min);
  EXPECT_EQ(w.job(job).partition, "a100-excl");
  EXPECT_EQ(w.cloud.machines_up(), 0);
  w.cloud.stock.clear();
  ASSERT_TRUE(w.reaches(job, kRunning, 5min));
  EXPECT_EQ(w.cloud.placed.size(), 2U);
}

TEST(Bids, NothingIsBoughtPastAUsersCap) {
  Choosers w;
  w.slurm.cluster.setup.user_caps["h100"].gpus = 16;
  for (int jobs = 0; jobs < 4; ++jobs) w.ask_for("a100,h100", 8, "--capacity=flex,h-plain", 1h);
  w.run_for(20min);
  EXPECT_EQ(w.orders_at("h-plain"), 2);
}

TEST(Bids, AResumableJobChoosesOnceAndStays) {
  Choosers w;
  const auto job = w.ask_for("a100,h100", 8, "--resumable", 50min);
  ASSERT_TRUE(w.reaches(job, kRunning, 10min));
  w.run_for(5min);
  w.cloud.stock = {{"h-flex", 0}, {"h-plain", 0}};
  w.cloud.end(w.vm_of(job), CloudMachine::State::kGone, w.now);
  w.run_for(20min);
  EXPECT_EQ(w.job(job).partition, "h100-excl");
  EXPECT_EQ(w.orders_at("flex") + w.orders_at("plain"), 0);
}

TEST(Burst, AHoldStopsTheClockAndDoesNotResetIt) {
  Choosers w;
  w.cloud.stock.clear();
  w.fill_site();
  const auto job = w.ask_for("site", 1, "--burst-after=10m --capacity=flex");
  w.run_for(6min);
  w.slurm.perform(UpdateJob{job, UpdateJob::Change::kHold}, w.now);
  w.run_for(1h);
  w.slurm.perform(UpdateJob{job, UpdateJob::Change::kRelease}, w.now);
  EXPECT_FALSE(w.reaches(job, kWaiting, 3min + 30s));
  EXPECT_TRUE(w.reaches(job, kWaiting, 1min));
}

TEST(Burst, MaxWaitEndsTheBurstAndNotTheJob) {
  Choosers w;
  const auto blocker = w.fill_site();
  const auto job = w.ask_for("site", 8, "--burst-after=1m --capacity=flex --max-wait=10m");
  w.run_for(15min);
  EXPECT_THAT(w.why(job),
              HasSubstr("It does not burst: no machine came within its --max-wait of 10m."));
  EXPECT_TRUE(w.cloud.is_empty());
  w.slurm.cancel(blocker, w.now);
  ASSERT_TRUE(w.reaches(job, kRunning, 1min));
  EXPECT_EQ(w.job(job).partition, "site");
}

TEST(Burst, AJobThatWasMovedToADearerQosNeedsANewQuoteFirst) {
  auto config = two_pools();
  config.billing.rates = {{.qos = "low", .factor = Factor{500'000}}};
  Choosers w(config);
  w.cloud.stock.clear();
  w.fill_site();
  w.qos = "low";
  const auto job = w.ask_for("site", 8, "--burst-after=1m --capacity=flex");
  w.slurm.cluster.jobs.at(job).qos = "normal";
  w.run_for(10min);
  EXPECT_THAT(w.why(job), HasSubstr("It does not burst for now: it has a dearer account or QOS"));
  EXPECT_TRUE(w.cloud.is_empty());
  EXPECT_THAT(w.ask(api::UpdateOptions{w.job(job).label, {"--burst-after=1m"}}).value().message,
              HasSubstr("at most $20.00"));
  EXPECT_TRUE(w.reaches(job, kRunning, 5min));
}

TEST(Burst, AJobThatLosesItsMachineNeedNotWaitAgain) {
  Choosers w;
  w.cloud.stock.clear();
  w.fill_site();
  const auto job = w.ask_for("site", 8, "--burst-after=1h", 50min);
  ASSERT_TRUE(w.reaches(job, kRunning));
  w.cloud.end(w.vm_of(job), CloudMachine::State::kGone, w.now);
  ASSERT_TRUE(w.run_until([&] { return w.job(job).restarts == 1; }));
  EXPECT_TRUE(w.reaches(job, kRunning, 5min));
}

TEST(Burst, APausedPoolIsNotOfferedAndTheReasonIsGiven) {
  Choosers w;
  w.cloud.stock.clear();
  w.fill_site();
  ASSERT_TRUE(w.ask(api::SetPause{.reason = "audit"}));
  const auto job = w.ask_for("site", 8, "--burst-after=1m");
  EXPECT_FALSE(w.reaches(job, kWaiting, 10min));
  EXPECT_THAT(w.why(job), HasSubstr("It does not burst for now: pool a100 is paused: audit."));
  ASSERT_TRUE(w.ask(api::SetPause{.paused = false}));
  EXPECT_TRUE(w.reaches(job, kRunning, 5min));
}

TEST(Burst, StopsWhenTheAdminTakesTheTableAway) {
  auto config = two_pools();
  config.bursts["site"].after = {BurstAfter::Kind::kTime, 1min};
  Choosers w(config);
  w.fill_site();
  const auto job = w.ask_for("site", 8);
  w.run_for(10min);
  ASSERT_FALSE(w.cloud.is_empty());
  w.broker.write_file(two_pools());
  w.run_for(2min);
  EXPECT_TRUE(w.cloud.is_empty());
  EXPECT_THAT(w.why(job), HasSubstr("jobs in its partition burst only if they ask"));
}

TEST(Burst, ATableSendsOffNoJobThatCouldNoLongerComeBack) {
  auto config = two_pools();
  config.bursts["site"].after = {BurstAfter::Kind::kTime, 1min};
  Choosers w(config);
  w.fill_site();
  const auto job = w.ask_for("site", 8);
  w.slurm.cluster.jobs.at(job).requeueable = false;
  EXPECT_FALSE(w.reaches(job, kWaiting, 10min));
}

TEST(Burst, ACrowdVisitsADryPoolNoMoreOftenThanThePoolHasRoom) {
  Choosers w;
  w.fill_site();
  std::vector<JobId> jobs(40);
  for (auto& job : jobs) job = w.ask_for("site", 8, "--burst-after=1m --capacity=flex");
  w.run_for(1h);
  EXPECT_EQ(std::ranges::count_if(jobs, [&](JobId job) { return w.job(job).restarts > 0; }), 6);
  EXPECT_EQ(w.cloud.placed.size(), 6U);
}

TEST(NewQuote, FollowsATimeLimitThatIsLowered) {
  Choosers w;
  const auto job = w.ask_for("a100", 8);
  w.run_for(10s);
  EXPECT_THAT(w.why(job), HasSubstr("It was quoted at most $20.00 a run. Nothing is billed"));
  w.slurm.perform(UpdateJob{job, UpdateJob::Change::kLimitInMinutes, 15}, w.now);
  w.run_for(10s);
  EXPECT_THAT(w.why(job), HasSubstr("With the time limit that it now has, that is $5.00."));
}

}  // namespace
}  // namespace capacity::model
