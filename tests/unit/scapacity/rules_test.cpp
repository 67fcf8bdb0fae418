#include "scapacity/starter.h"
#include "scapacity/teardown_rules.h"
#include "tests/unit/reconcile/small_site.h"
#include "views/metrics.h"

namespace capacity {
namespace {

TEST(Metrics, SplitsAWarmMachinesPriceBetweenItsJobsAndWaste) {
  const auto config = small_config("").value();
  const auto start = from_epoch(1'800'000'000);
  State state;
  state.fleet.put(Order{.key = {"o"}});
  state.fleet.put(Machine{
      .id = {{"o"}, "m"},
      .state = Machine::State::kServing,
      .stint = {
          .source = "flex", .gpus = 8, .price = {16'000'000}, .use = Use::kShared, .node = "n"}});
  state.jobs.runs.put(
      {.record = {.key = {{1}, start}, .pool = "l4", .mode = Mode::kSemiStatic, .nodes = {{"n"}}},
       .gpus = 2,
       .allocated = start,
       .started = start + 90s});
  Metrics metrics(start);
  metrics.count_time(state, start + 30min);
  metrics.count_time(state, start + 1h);
  metrics.count_time(state, start + 50min);  // the clock was set back
  const auto text = metrics.text(config, state, {.budgets = {{"a\"b", {5'000'000}}}});
  for (const auto* line :
       {R"(capacity_spend_total{pool="l4",source="flex",use="shared"} 4)",
        R"(capacity_gpu_seconds_total{pool="l4",source="flex",use="warm-idle"} 21600)",
        R"(capacity_waste_total{pool="l4",source="flex"} 12)",
        R"(capacity_wait_seconds_bucket{pool="l4",le="60"} 0)",
        R"(capacity_wait_seconds_bucket{pool="l4",le="300"} 1)",
        R"(capacity_wait_seconds_sum{pool="l4"} 90)",
        R"(capacity_budget_limit{budget="a\"b"} 5)"}) {
    EXPECT_THAT(text, testing::HasSubstr(line + std::string("\n")));
  }
}

TEST(TeardownRules, SparesAnOrderUnlessItsMachinesAreKnownToHaveNoJob) {
  const std::vector<BusyNode> running{{"l4-excl-1", "l4", "10.0.0.1", true}};
  const std::vector<BusyNode> waiting{{"l4-excl-1", "l4", "l4-excl-1", false}};
  using Is = CloudMachine::State;
  const struct {
    const char* why;
    std::vector<CloudMachine> machines;
    std::optional<std::vector<BusyNode>> busy;
    bool spared;
  } cases[] = {
      {"one of its machines has a job",
       {{"a", Is::kUp, {"10.0.0.2"}}, {"b", Is::kUp, {"1.1.1.1", "10.0.0.1"}}},
       running,
       true},
      {"another machine has the job", {{"a", Is::kUp, {"10.0.0.2"}}}, running, false},
      {"its mode has left the config",
       {{"a", Is::kUp, {"10.0.0.1"}}},
       std::vector<BusyNode>{{"l4-semi-1", "", "10.0.0.1", true}},
       true},
      {"the site's own node has a job",
       {{"a", Is::kUp}},
       std::vector<BusyNode>{{"site1", "", "site1", true}},
       false},
      {"it may be that machine", {{"a", Is::kUp}}, running, true},
      {"a job that only waits runs nowhere", {{"a", Is::kUp}}, waiting, false},
      {"Slurm is down", {{"a", Is::kUp, {"10.0.0.2"}}}, std::nullopt, true},
      {"a stopped machine runs nothing", {{"a", Is::kEnding, {"10.0.0.1"}}}, std::nullopt, false},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(!reason_to_spare({.machines = c.machines}, "l4", c.busy).empty(), c.spared) << c.why;
  }
}

TEST(StarterConfig, NamesGpusAsSlurmUsersDo) {
  EXPECT_EQ(gres_type("nvidia-tesla-a100"), "a100");
  EXPECT_EQ(gres_type("nvidia-h100-mega-80gb"), "h100-mega");
  EXPECT_EQ(gres_type("RTX PRO 6000"), "rtx-pro-6000");
}

TEST(StarterConfig, KeepsValuesAsTextAndNamesWhatIsMissing) {
  const auto& gce = *std::ranges::find(cloud_kinds(), "gce", &CloudKind::name);
  Starter starter{.install_id = "test1234",
                  .broker_host = "ctl",
                  .machine_type = "m\n[x]",
                  .keys = {"project=p"},
                  .price = {29'390'000},
                  .shape = {96, 1000, "nvidia-l4", 8}};
  EXPECT_THAT(starter_config(gce, starter).error(),
              testing::HasSubstr("credentials=VALUE template=VALUE --zone ZONE"));
  starter.zones = {"us-central1-a"};
  starter.keys = {"project=p", "credentials=/a \"b\"\\c=d", "template=t"};
  const auto config =
      parse_config(starter_config(gce, starter).value(), "new", cloud_kinds()).value();
  EXPECT_EQ(config.clouds.at("gce").settings.get("credentials"), "/a \"b\"\\c=d");
  EXPECT_EQ(config.pools.at(0).rate, Money{3'680'000});
  EXPECT_EQ(config.pools.at(0).sources.at(0).kind, "dws");
  starter.keys.emplace_back("projetc=p");
  EXPECT_THAT(starter_config(gce, starter).error(), testing::HasSubstr("no key 'projetc'"));
}

using Pausing = SmallSite;

TEST_F(Pausing, AnOrderKeepsItsPlaceUnlessThePauseCancelsIt) {
  configure("");
  const auto wait = [&](std::uint32_t id) {
    auto& job = add_job(id, "l4-excl", Job::State::kWaiting, 1);
    job.admin_comment = format_tag({.pool = "l4", .sources = {"flex"}});
    cluster.nodes[job.nodes.front()] = {
        .power = Node::Power::kPoweringUp, .busy = true, .resume_timeout = 1h};
    pass();
  };
  wait(1);
  pause_orders(state.paused, "", {"root", now});
  wait(2);
  ASSERT_EQ(state.fleet.orders().size(), 1U);
  EXPECT_TRUE(state.fleet.orders().begin()->second.open());
  EXPECT_THAT(describe(state.sourcing.searches.at(job_purpose({2})).wait),
              testing::HasSubstr("root paused"));
  pause_orders(state.paused, "l4", {"root", now, true});
  pass();
  ASSERT_EQ(state.fleet.orders().size(), 1U);
  EXPECT_FALSE(state.fleet.orders().begin()->second.open());
  resume_orders(config, state.paused, "l4");
  pass();
  EXPECT_EQ(state.fleet.orders().size(), 3U);
}

}  // namespace
}  // namespace capacity
