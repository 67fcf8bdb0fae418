#include "pricing/spending.h"
#include "small_site.h"

namespace capacity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Money units(std::int64_t count) { return {count * 1'000'000}; }

// Each job can be charged 10, and its machine can cost the site 41.
class Budget : public SmallSite {
 protected:
  void SetUp() override { tally = Tally{.until = now}; }

  Job& add_waiting(std::uint32_t id) {
    auto& job = add_job(id, "l4-excl", Job::State::kWaiting, 1);
    job.admin_comment = format_tag({.pool = "l4", .sources = {"flex"}});
    cluster.nodes[job.nodes.front()] = {.power = Node::Power::kPoweringUp, .busy = true};
    return job;
  }

  void make_pending(std::uint32_t id, bool held) {
    auto& job = cluster.jobs.at({id});
    for (const auto& node : std::exchange(job.nodes, {})) cluster.nodes.erase(node);
    job.state = Job::State::kPending;
    job.submit += 1s;
    job.held = held;
    job.runnable = !held;
  }

  std::vector<std::string> ordered_for() const {
    std::vector<std::string> purposes;
    for (const auto& [key, order] : state.fleet.orders()) {
      if (order.open()) purposes.push_back(describe(order.purpose));
    }
    return purposes;
  }
};

TEST_F(Budget, CountsWhatIsSpentWhatMayStillRunAndWhatIsOnOrder) {
  configure("[budget.account.Vision]\nmonthly = 40\n[[billing.rate]]\nrate = 1\n");
  tally->cost.charged["vision"] = units(10);
  add_job(1, "site", Job::State::kRunning, 1);
  for (const std::uint32_t id : {2, 3, 4}) add_waiting(id);
  add_waiting(5).account = "speech";
  pass();
  pass();
  EXPECT_THAT(ordered_for(), ElementsAre("job 2", "job 3", "job 5"));
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kHold), ElementsAre(4));
  EXPECT_THAT(state.jobs.memory.at({4}).hold->reason,
              HasSubstr("has spent $10.00 and committed $30.00 of its monthly budget of $40.00"));

  tally->cost.charged["vision"] = units(1000);
  pass();
  EXPECT_EQ(ordered_for().size(), 3U) << "orders keep their place in the queue";
  EXPECT_THAT(actions_of<CancelJob>(plan), IsEmpty());
}

TEST_F(Budget, ReleasesOnlyAsManyHeldJobsAsFit) {
  configure("[budget]\nper_account = 25\n");
  tally->cost.charged["vision"] = units(20);
  for (const std::uint32_t id : {1, 2, 3}) add_waiting(id);
  pass();
  for (const std::uint32_t id : {1, 2, 3}) make_pending(id, true);
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kRelease), IsEmpty());

  tally->cost.charged.clear();  // a new month
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kRelease), ElementsAre(1, 2));
  for (const std::uint32_t id : {1, 2}) make_pending(id, false);
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kRelease), IsEmpty());
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kHold), IsEmpty());

  configure("");
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kRelease), ElementsAre(3));
}

TEST_F(Budget, HoldsPendingJobsButNeverReleasesSomeoneElsesHold) {
  configure("[budget]\nper_account = 5\n");
  for (const std::uint32_t id : {1, 2}) add_waiting(id);
  make_pending(1, false);
  make_pending(2, true);
  pass();
  EXPECT_THAT(plan.events, testing::Contains(testing::Field(&Event::topic, "over-budget")));
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kHold), ElementsAre(1));
  make_pending(1, true);
  configure("[budget]\nper_account = 500\n");
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kRelease), ElementsAre(1));
}

TEST_F(Budget, APendingSrunGetsAMinuteToReachTheGateThatTellsItWhy) {
  configure("[budget]\nper_account = 5\n");
  add_waiting(1).interactive = true;
  make_pending(1, false);
  pass();
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kHold), IsEmpty());
  now = cluster.jobs.at({1}).submit + 1min;
  pass();
  pass();
  EXPECT_THAT(jobs_given(plan, UpdateJob::Change::kHold), ElementsAre(1));
}

TEST_F(Budget, TheSitesCountsWhatTheCloudIsPaidAndAnSrunWaitsInPlace) {
  configure("[budget]\nsite = 100\n");
  tally->cost.paid = units(20);
  add_waiting(1);
  add_waiting(2).requeueable = false;
  pass();
  pass();
  EXPECT_THAT(ordered_for(), ElementsAre("job 1"));
  EXPECT_THAT(actions_of<CancelJob>(plan), IsEmpty());
  EXPECT_THAT(describe(state.sourcing.searches.at(job_purpose({2})).wait),
              HasSubstr("the site's monthly budget"));
  EXPECT_EQ(plan.budgets.at(0).committed, units(41));
}

TEST_F(Budget, WithNoTallyNothingIsOrderedAndNothingHeld) {
  configure("[budget]\nsite = 1000\n");
  tally.reset();
  add_waiting(1);
  pass();
  EXPECT_THAT(ordered_for(), IsEmpty());
  EXPECT_FALSE(state.jobs.memory.at({1}).hold);
}

TEST_F(Budget, TheTallyChargesRunsAndKeptTimeAndLeavesFaultsToTheSite) {
  configure("");
  std::vector<capacity::Run> runs;
  std::vector<Stint> stints;
  for (const std::uint32_t id : {1, 2}) {
    const RunKey key{{id}, now - 9h};
    const auto node = fmt::format("l4-excl-{}", id);
    runs.push_back({.record = {.key = key, .pool = "l4", .nodes = {{node}}},
                    .label = std::to_string(id),
                    .account = "vision",
                    .partition = "l4-excl",
                    .tres = "cpu=8,node=1,gres/gpu=1",
                    .started = now - 5h,
                    .ended = now - 1h,
                    .outcome = id == 1 ? "COMPLETED" : "NODE_FAIL"});
    stints.push_back({.pool = "l4",
                      .gpus = 1,
                      .price = units(4),
                      .rate = units(1),
                      .use = Use::kJob,
                      .from = now - 5h,
                      .to = now - 1h,
                      .node = node,
                      .run = key});
  }
  stints.push_back({.pool = "l4",
                    .gpus = 1,
                    .price = units(4),
                    .rate = units(1),
                    .use = Use::kKept,
                    .from = now - 1h,
                    .account = "vision"});
  const billing::Zone utc;
  const std::vector<billing::Credit> credits;
  const auto cost = tally_spending({config, utc, credits, {now - 3h, now}}, runs, stints, "");
  EXPECT_EQ(cost.charged.at("vision"), units(2 + 1)) << "the month began 3 hours ago";
  EXPECT_EQ(cost.paid, units(4L * (2 + 2 + 1)));
}

}  // namespace
}  // namespace capacity
