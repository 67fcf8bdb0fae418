#include "replay/reserving.h"
#include "tests/unit/replay/replayed_site.h"

namespace capacity::model {
namespace {

PastJob limited(Seconds submit, Seconds limit, int gpus, Seconds runs_for = 5min) {
  auto job = past(submit, runs_for, gpus);
  job.limit = limit;
  return job;
}

Site one_node(std::string_view burst_after = "") {
  Site site{.nodes = {parse_site_nodes("1x8").value()}};
  if (!burst_after.empty()) site.burst = parse_burst_setting(burst_after).value();
  return site;
}

Outcome on_site(const Site& site, std::vector<PastJob> jobs, const Config& config = two_shapes()) {
  const History history{.jobs = std::move(jobs)};
  auto workload = place_history(config, history, site);
  return replay(config, workload, {}).value();
}

TEST(Bursting, AJobWaitsAsLongAsItsSettingSays) {
  const struct {
    const char* why;
    const char* after;
    Seconds blockers_limit;
    Seconds limit;
    int gpus;
    Seconds waits;  // with the boot, if it bursts
    bool bursts;
  } cases[] = {
      {"a time takes no notice of Slurm's forecast", "20m", 5 * kDay, 1h, 1, 23min, true},
      {"the site is free first", "3h", 5 * kDay, 1h, 1, 2h, false},
      {"never", "never", 5 * kDay, 10min, 1, 2h, false},
      {"a time for each GPU-hour", "1m/gpu-hour", 5 * kDay, 2h, 8, 19min, true},
      {"a cheap job does not wait for a start that is too far off", "auto", 2h, 1h, 1, 3min, true},
      {"a dear one does", "auto", 2h, 1h, 8, 2h, false},
      {"so does a long one", "auto", 2h, 5h, 1, 2h, false},
      {"auto knows the blocker's limit, and not its run time", "auto", 5 * kDay, 1h, 8, 3min, true},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const auto outcome = on_site(
        one_node(c.after), {limited(0s, c.blockers_limit, 8, 2h), limited(0s, c.limit, c.gpus)});
    EXPECT_THAT(outcome.wait_at(1).count(), a_moment_over(c.waits.count()));
    EXPECT_EQ(outcome.used_gpu_seconds, c.bursts ? c.gpus * 300 : 0);
    EXPECT_EQ(outcome.used_gpu_seconds + outcome.site_gpu_seconds, 8 * 7200 + c.gpus * 300);
    EXPECT_EQ(outcome.cost > Money{}, c.bursts);
  }
}

TEST(Bursting, AutoHasLessPatienceForCheaperGpus) {
  auto config = two_shapes();
  const std::vector jobs{limited(0s, 2h, 8, 2h), limited(0s, 5h, 1)};
  EXPECT_EQ(on_site(one_node(), jobs, config).site_jobs, 2);
  config.pools.at(1).rate.micros /= 2;
  EXPECT_EQ(on_site(one_node(), jobs, config).site_jobs, 1);
}

TEST(Bursting, TheConfigsTableDecidesForItsPartitionAndAccounts) {
  auto config = two_shapes();
  config.bursts["gpu"] = {.after = {BurstAfter::Kind::kTime, 10min}, .accounts = {"vision"}};
  for (const auto& [partition, account, bursts] : {std::tuple("gpu", "vision", true),
                                                   {"", "", true},
                                                   {"gpu", "speech", false},
                                                   {"debug", "vision", false}}) {
    auto job = limited(0s, 1h, 1);
    job.partition = partition;
    job.account = account;
    const auto outcome = on_site(one_node(), {limited(0s, 2h, 8, 2h), job}, config);
    EXPECT_THAT(outcome.wait_at(1).count(), a_moment_over(bursts ? 780 : 7200))
        << partition << account;
  }
}

TEST(Bursting, GpuTypesDecideWhereAJobCanRun) {
  const auto config = two_shapes();
  History history{.jobs = std::vector(4, past(0s, 1min))};
  history.jobs[0].gpu = "V100";
  history.jobs[1].gpu = "k80";
  history.jobs[2].gpu = "a100";
  history.jobs[3].gpu = "p100";
  const Site site{
      .nodes = {parse_site_nodes("1x4,gpu=v100").value(), parse_site_nodes("1x2,gpu=k80").value()},
      .gpu_map = {{"v100", "a100"}}};
  const auto workload = place_history(config, history, site);
  std::vector<std::pair<bool, bool>> site_and_pool;
  for (const auto& job : workload.jobs)
    site_and_pool.emplace_back(job.on_site, job.pool != nullptr);
  EXPECT_EQ(site_and_pool, (decltype(site_and_pool){{true, true}, {true, false}, {false, true}}));
  EXPECT_EQ(workload.grounded.at(0).past->gpu, "k80");
  EXPECT_EQ(workload.refusals.at(0).past->gpu, "p100");
}

TEST(SiteNodes, AreReadOrTheMistakeIsNamed) {
  const auto nodes = parse_site_nodes("4X8, gpu=V100, cpus=64, memory=512G").value();
  EXPECT_EQ(std::tuple(nodes.count, nodes.each, nodes.gpu),
            std::tuple(4, Share{8, 64, 524288}, "v100"));
  for (const auto& [text, error] : {std::pair("576", "is not NODESxGPUS"),
                                    {"", "is not NODESxGPUS"},
                                    {"0x8", "number of nodes"},
                                    {"2x", "number of GPUs"},
                                    {"2x8,v100", "gpu=TYPE"}})
    EXPECT_THAT(parse_site_nodes(text).error(), testing::HasSubstr(error)) << text;
}

TEST(SiteNodes, AJobIsSpreadOverSmallerOnes) {
  const Site site{.nodes = {parse_site_nodes("3x4").value()}};
  const auto ask = ask_of_site(site, past(0s, 1min, 8)).value();
  EXPECT_EQ(std::tuple(ask.nodes, ask.each.gpus), std::tuple(2, 4));
  EXPECT_FALSE(ask_of_site(site, past(0s, 1min, 16)));
}

TEST(RealWaits, CountFromEligibleOrElseFromSubmit) {
  const auto waited = [](const std::string& columns, const std::string& times) {
    billing::Problems problems;
    const auto text = "JobID|State|AllocTRES|Start|End" + columns +
                      "\n1|COMPLETED|gres/gpu=1|1800000900|1800001000" + times + "\n";
    return read_history({{"sacct", text}}, {}, problems).value().jobs.at(0).waited;
  };
  EXPECT_EQ(waited("|Submit", "|1800000000"), 900s);
  EXPECT_EQ(waited("|Submit|Eligible", "|1800000000|1800000600"), 300s);
  EXPECT_EQ(waited("|ELIGIBLE|Submit", "|1800000600|1800000000"), 300s);
  EXPECT_EQ(waited("", ""), std::nullopt);
}

TEST(RealWaits, AVisitToAPoolThatDidNotDeliverIsPartOfTheWait) {
  const std::string text =
      "JobID|Partition|State|AllocTRES|Submit|Start|End\n"
      "1|h100-excl|REQUEUED|gres/gpu=8|1800000000|1800000060|1800000070\n"
      "1|own|COMPLETED|gres/gpu=1|1800000070|1800000900|1800001000\n";
  billing::Problems problems;
  const auto jobs = read_history({{"sacct", text}}, {}, problems).value().jobs;
  ASSERT_EQ(jobs.size(), 1U);
  EXPECT_EQ(std::tuple(jobs[0].gpus, jobs[0].waited), std::tuple(1, 900s));
}

TEST(RealWaits, EligibleCountsUnderEveryHeaderOfJoinedDumps) {
  std::string text = "March\n";
  for (const int id : {1, 2})
    text += fmt::format(
        "JobID|AllocTRES|Submit|Eligible|Start|End\n{}|gres/"
        "gpu=1|1800000000|1800000600|1800000900|1800001000\n",
        id);
  billing::Problems problems;
  const auto jobs = read_history({{"sacct", text}}, {}, problems).value().jobs;
  EXPECT_EQ(std::tuple(jobs.at(0).waited, jobs.at(1).waited), std::tuple(300s, 300s));
}

TEST(Reserving, PaysForEachMachineThatWouldReplaceMoreThanItCosts) {
  const auto dollars = [](std::int64_t count) { return Money{count * 1'000'000}; };
  const auto at = [](int hour) { return kTraceStart + hour * 1h; };
  // The first reserved machine would replace $100 in the period, the second $28 and the third $4.
  const std::vector<Rental> rentals{{at(-5), at(6), dollars(10)},
                                    {at(6), at(20), dollars(10)},
                                    {at(0), at(7), dollars(4)},
                                    {at(2), at(3), dollars(4)}};
  for (const auto& [price, machines, saves, in_use] :
       {std::tuple(10, 0, 0, 0.0), {6, 1, 40, 1.0}, {2, 2, 88, 0.85}}) {
    const auto worth = worth_reserving(rentals, {at(0), at(10)}, dollars(price));
    EXPECT_EQ(std::tuple(worth.machines, worth.saves), std::tuple(machines, dollars(saves)));
    EXPECT_DOUBLE_EQ(worth.in_use, in_use);
  }
}

}  // namespace
}  // namespace capacity::model
