#include <gmock/gmock.h>

#include "model/charges.h"
#include "tests/simulator/world.h"
#include "views/budgets.h"

namespace capacity::model {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr Uid kJobsOwner{1000};

Config with_a_shape() {
  auto config = example_config();
  config.pools.front().cpus = 96;
  config.pools.front().memory_mb = 680 * 1024LL;
  config.pools.front().gpu = "a100";
  return config;
}

std::vector<std::string> sources_ordered_from(World& w) {
  std::vector<std::string> sources;
  for (const auto* order : w.state().fleet.open_orders("a100")) sources.push_back(order->source);
  return sources;
}

TEST(Updates, TheOrderFollowsTheNewOptions) {
  World w(with_a_shape());
  w.cloud.stock["flex"] = 0;
  const auto job = w.submit(exclusive_job({"flex", "plain"}));
  w.run_for(10s);
  const auto first = (*w.state().fleet.open_orders("a100").begin())->key;

  ASSERT_TRUE(w.ask(api::UpdateOptions{"1", {"--max-wait=5h"}}, kJobsOwner));
  EXPECT_EQ(find_tag(w.job(job).admin_comment).value().max_wait, 5h);
  w.run_for(10s);
  EXPECT_TRUE(w.state().fleet.orders().at(first).open()) << "it keeps its place";

  EXPECT_THAT(w.ask(api::UpdateOptions{"1", {"--keep=2h"}}, kJobsOwner).value().message,
              HasSubstr("its order is replaced"));
  w.run_for(10s);
  ASSERT_THAT(sources_ordered_from(w), ElementsAre("flex"));
  EXPECT_GE((*w.state().fleet.open_orders("a100").begin())->lease, 3h);

  ASSERT_TRUE(w.ask(api::UpdateOptions{"1", {"--capacity=plain,flex"}}, kJobsOwner));
  ASSERT_TRUE(w.reaches(job, kRunning, 3min));
  EXPECT_THAT(w.ask(api::UpdateOptions{"1", {"--keep=none"}}, kJobsOwner).error(),
              HasSubstr("job 1 has started"));
}

TEST(Updates, AreForTheOwnerACoordinatorAndAnAdmin) {
  World w(with_a_shape());
  w.cloud.stock["flex"] = 0;
  w.slurm.cluster.setup.private_jobs = false;
  w.slurm.cluster.setup.privileged[{7}] = {.uid = {7}, .coordinates = {"vision"}};
  w.slurm.cluster.setup.privileged[{8}] = {.uid = {8}, .coordinates = {"speech"}};
  w.submit(exclusive_job());
  w.run_for(5s);
  const api::UpdateOptions request{"1", {"--max-cost=90"}};
  for (const Uid uid : {kJobsOwner, Uid{7}, Uid{0}}) EXPECT_TRUE(w.ask(request, uid));
  for (const Uid uid : {Uid{8}, Uid{9}})
    EXPECT_THAT(w.ask(request, uid).error(), HasSubstr("only its owner"));
}

TEST(Updates, AJobThatWasHeldOverItsMaxCostGoesOn) {
  World w(with_a_shape());
  auto dear = exclusive_job();
  dear.tag.max_cost = Money{1'000'000};
  const auto job = w.submit(dear);
  w.run_for(30s);
  ASSERT_TRUE(w.job(job).held);
  ASSERT_TRUE(w.ask(api::UpdateOptions{"1", {"--max-cost=none"}}, kJobsOwner));
  EXPECT_TRUE(w.reaches(job, kRunning, 10min));
}

TEST(Updates, AnOfferDoesNotOutliveTheNewQuote) {
  World w(with_a_shape());
  auto grown = exclusive_job({"flex"}, 2);
  grown.tag.quote = Quote{Money{20'000'000}, Money{20'000'000}, Money{2'500'000}};
  const auto job = w.submit(grown);
  w.run_for(30s);
  ASSERT_TRUE(w.job(job).held);
  const auto told = w.ask(api::UpdateOptions{"1", {"--keep=30m"}}, kJobsOwner).value().message;
  EXPECT_THAT(told, HasSubstr("at most $60.00"));
  EXPECT_THAT(told, HasSubstr("it is held"));
  w.slurm.perform(UpdateJob{job, UpdateJob::Change::kRelease}, w.now);
  ASSERT_TRUE(w.reaches(job, kRunning, 10min));
  EXPECT_EQ(quote_of(w.state().jobs.memory.at(job)).value().most, Money{60'000'000});
}

TEST(Bulletins, FollowThePausesAndKeepAReasonToOneLine) {
  World w;
  w.slurm.cluster.setup.site_features = {"ib"};
  ASSERT_TRUE(w.ask(api::SetPause{.reason = "a\npause l4 x" + std::string(999, 'y')}));
  w.run_for(2s);
  const auto posted = w.broker.real().bulletin();
  EXPECT_EQ(parse_bulletin(format_bulletin(*posted)), *posted);
  ASSERT_THAT(posted->pauses, ElementsAre(Pair("a100", ::testing::SizeIs(kLongestPauseReason))));
  EXPECT_THAT(pause_line(*posted, {"l4", "a100"}), HasSubstr("for pool a100: a pause l4 xyy"));
  EXPECT_EQ(pause_line(*posted, {"l4"}), "");
  w.run_for(5s);
  EXPECT_EQ(w.broker.real().bulletin(), posted) << "nothing has changed";
  ASSERT_TRUE(w.ask(api::SetPause{.paused = false}));
  w.run_for(2s);
  EXPECT_THAT(w.broker.real().bulletin()->pauses, IsEmpty());
}

TEST(BudgetViews, ShowAUserOnlyWhatTheirJobsCanBeChargedTo) {
  const Config config{.budget = {.site = Money{900}, .per_account = Money{50}}};
  const std::vector<BudgetStatus> counted{{"", Money{900}, Money{99}},
                                          {"speech", Money{50}, Money{45}, Money{20}},
                                          {"vision", Money{50}, Money{10}, Money{5}}};
  Cluster cluster;
  cluster.setup.accounts = {"new", "speech", "vision"};
  cluster.setup.associations[kJobsOwner] = {"new", "vision"};
  const auto seen_by = [&](const Viewer& viewer) {
    std::map<std::string, std::int64_t> left;
    for (const auto& row : budgets_of_viewer(config, counted, cluster, viewer).rows)
      left[row.account] = row.left.micros;
    return left;
  };
  const Viewer stranger{.uid = {9}};
  EXPECT_THAT(seen_by({kJobsOwner}), ElementsAre(Pair("new", 50), Pair("vision", 35)));
  EXPECT_THAT(seen_by({.uid = {7}, .coordinates = {"speech"}}), ElementsAre(Pair("speech", 0)));
  EXPECT_THAT(seen_by({.admin = true}), ::testing::Contains(Pair("", 801)));
  EXPECT_THAT(seen_by(stranger), IsEmpty());
  EXPECT_FALSE(budget_of_account(config, counted, cluster, stranger, "speech"));

  cluster.setup.enforces_associations = false;
  EXPECT_THAT(seen_by(stranger), ElementsAre(Pair("(none)", 50)));
  EXPECT_THAT(budget_of_account(config, counted, cluster, stranger, "speech").value().rows,
              ElementsAre(Field(&BudgetStatus::account, "speech")));
  EXPECT_FALSE(budget_of_account(config, counted, cluster, {kJobsOwner}, "speech"));
}

}  // namespace
}  // namespace capacity::model
