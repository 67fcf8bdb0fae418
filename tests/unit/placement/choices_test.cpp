#include "capacity/text.h"
#include "tests/unit/placement/outcomes.h"

namespace capacity::test {
namespace {

using ::testing::EndsWith;

// Two more pools of A100s: a dearer one of the same shape, and one of single GPUs.
const std::string kMoreA100s = std::string(kSite) + R"(
[pool.west]
cpus = 64
memory = "500G"
gpu = "a100"
gpus = 8
max_machines = 4
rate = 5
[[pool.west.source]]
name = "west-now"
cloud = "up"
kind = "on-demand"
zones = ["z1"]
price = 20
[pool.single]
cpus = 12
memory = "85G"
gpu = "a100"
gpus = 1
max_machines = 4
rate = 2.75
[[pool.single.source]]
name = "single-now"
cloud = "up"
kind = "on-demand"
zones = ["z1"]
price = 2
)";

// The job's pools in order, after "@" if it bursts.
std::string pools_of(const Config& config, const JobRequest& job) {
  const auto placement = place(config, job);
  if (!placement) return "refused";
  if (!*placement || !(*placement)->tag) return "site";
  const Tag& tag = *(*placement)->tag;
  std::vector<std::string> names;
  for (const auto& choice : tag.choices) names.push_back(choice.pool);
  return (tag.burst ? "@" : "") + (names.empty() ? tag.pool : join(names, ","));
}

struct PoolsCase {
  const char* why;
  JobRequest job;
  const char* pools;
};

void check_pools(const std::string& config, const std::vector<PoolsCase>& cases) {
  const auto parsed = parse(config);
  for (const auto& c : cases)
    EXPECT_EQ(pools_of(parsed, c.job), c.pools) << c.why << ": " << outcome(parsed, c.job);
}

TEST(Choices, ComeInTheOrderGiven) {
  const std::set<std::string> none;
  const std::set<std::string> own_a100s{"a100"};
  const auto constrained = [](const char* features, const std::set<std::string>* site) {
    return JobRequest{.site_features = site, .gpus_per_node = {8}, .features = features};
  };
  check_pools(
      kSite,
      {{"-p", {.partitions = "h100,a100", .gpus_per_node = {8}}, "h100,a100"},
       {"partitions", {.partitions = "a100-excl,l4-excl", .gpus_per_node = {1}}, "a100,l4"},
       {"beside the site's", {.partitions = "gpu,h100,a100", .gpus_per_node = {8}}, "h100,a100"},
       {"-C", constrained("h100|a100", &none), "h100,a100"},
       {"-C in brackets", constrained("[a100|h100]", &none), "a100,h100"},
       {"-C of one", constrained("h100", &none), "h100"},
       {"the site's nodes meet it", constrained("h100|a100", &own_a100s), "site"},
       {"or might", constrained("h100|a100", nullptr), "site"},
       {"another feature", constrained("h100|v100", &none), "site"},
       {"-C narrows -p",
        {.partitions = "l4,h100,a100", .gpus_per_node = {1}, .features = "a100|l4"},
        "l4,a100"},
       {"-C against -p", {.partitions = "l4", .gpus_per_node = {1}, .features = "a100"}, "refused"},
       {"--capacity", {.options = with("--capacity=team,flex"), .gpus_per_node = {8}}, "h100,a100"},
       {"a kind names no larger machine",
        {.options = with("--capacity=dws,reservation"), .gpus_per_node = {1}},
        "l4"},
       {"no type, no list", {.gpus_per_node = {8}}, "a100"}});
}

TEST(Choices, OfOneGpuTypeComeCheapestFirstAndChargeForNoMoreGpus) {
  check_pools(kMoreA100s, {{"whole", {.gpus_per_node = kAllA100}, "a100,west"},
                           {"one GPU", {.gpus_per_node = kOneA100}, "a100,single"},
                           {"named", {.partitions = "west", .gpus_per_node = kAllA100}, "west"},
                           {"an srun", {.gpus_per_node = kAllA100, .interactive = true}, "a100"}});
}

TEST(Choices, TheQuoteNamesEachPoolAndItsCeiling) {
  const auto placement =
      placed({.options = with("--capacity=flex,team"), .time_limit = 2h, .gpus_per_node = {8}});
  EXPECT_EQ(placement.quote,
            "1 x a100 (8 GPUs), exclusive, via flex; at most $40.00; or, if it delivers first, 1 x "
            "h100 (8 GPUs), exclusive, via team; at most $96.00");
  EXPECT_EQ(placement.partitions, "a100-excl");
  EXPECT_EQ(find_tag(format_tag(*placement.tag)), placement.tag);
}

TEST(Choices, TheQuoteSaysWhyAPoolIsDropped) {
  const auto dropped = [](const std::function<void(JobRequest&)>& change) {
    JobRequest job{.partitions = "a100,h100", .time_limit = 2h, .gpus_per_node = {8}};
    change(job);
    const auto placement = placed(job);
    EXPECT_TRUE(placement.tag->choices.empty());
    return placement.quote.substr(placement.quote.find("drops"));
  };
  EXPECT_EQ(dropped([](auto& job) { job.interactive = true; }),
            "drops h100: Slurm cannot requeue an srun or salloc, so it keeps to one pool");
  EXPECT_THAT(dropped([](auto& job) { job.no_requeue = true; }), HasSubstr("--no-requeue"));
  EXPECT_THAT(dropped([](auto& job) { job.site_never_requeues = true; }), HasSubstr("--requeue"));
  EXPECT_THAT(dropped([](auto& job) { job.gpus_per_node = kAllA100; }),
              HasSubstr("h100: it has no gpu:a100"));
  EXPECT_THAT(dropped([](auto& job) { job.options = with("--max-cost=70"); }),
              HasSubstr("h100: it may charge $96.00"));
  EXPECT_THAT(dropped([](auto& job) { job.min_nodes = job.max_nodes = 3; }),
              HasSubstr("h100: it has at most 2"));
  EXPECT_THAT(dropped([](auto& job) { job.min_nodes = 1, job.max_nodes = 2; }),
              HasSubstr("a range of nodes"));
}

TEST(Choices, AllHaveTheTimeLimitOfTheFirst) {
  const auto placement = placed({.partitions = "class,l4"});
  EXPECT_EQ(placement.time_limit, 2h);
  EXPECT_EQ(placement.tag->choices.at(1).quote.most, Money{1'600'000});
}

TEST(Choices, EachHasTheLayoutThatItsPoolWouldHaveGivenTheJob) {
  const auto placement = placed({.partitions = "a100,l4", .gpus_per_job = {2}});
  const auto& choices = placement.tag->choices;
  EXPECT_EQ(choices.at(0).layout, (Layout{1, 1, 1, 24, 24, Layout::Memory::kPerCpu, 6890}));
  EXPECT_EQ(choices.at(1).layout, (Layout{1, 2, 1, 1, 1, Layout::Memory::kPerNode, 0}));
  EXPECT_EQ(placement.amendments.cpus_per_node, 24);
  EXPECT_TRUE(placement.tag->shares);
  const auto alike = placed({.partitions = "a100,h100", .time_limit = 2h, .gpus_per_node = {8}});
  EXPECT_EQ(alike.tag->choices.at(1).layout, Layout{});
}

JobRequest at_site(const std::string& words, const std::function<void(JobRequest&)>& change = {}) {
  JobRequest job{.options = words.empty() ? JobOptions{} : with(words),
                 .partitions = "gpu",
                 .default_partition = "gpu",
                 .time_limit = 2h,
                 .gpus_per_node = {1}};
  if (change) change(job);
  return job;
}

TEST(Bursts, AreQuotedAndLeaveTheJobAtTheSite) {
  const auto placement =
      placed(at_site("--burst-after=30m", [](auto& job) { job.gpus_per_node = kOneA100; }));
  EXPECT_EQ(
      placement.quote,
      "1 x a100 (1 GPU), semi-static, via flex; at most $5.00; unless it starts in gpu within 30m");
  EXPECT_EQ(placement.partitions, "gpu");
  EXPECT_EQ(placement.tag->burst, (Burst{{BurstAfter::Kind::kTime, 30min}, true}));
  EXPECT_EQ(find_tag(format_tag(*placement.tag)), placement.tag);
  EXPECT_TRUE(may_burst(format_tag(*placement.tag)));
}

TEST(Bursts, LeaveAJobWithNoTimeLimitItsPartitionsOwn) {
  auto job = at_site("--burst-after=5m", [](auto& one) { one.time_limit.reset(); });
  const auto placement = placed(job);
  EXPECT_EQ(placement.time_limit, 0s);
  EXPECT_EQ(find_tag(format_tag(*placement.tag))->burst->limit, 1h);
  job.defaults = std::exchange(job.options, {});
  EXPECT_EQ(outcome(parse(), job),
            "does not burst, and leaves the job to gpu: it has no --time, and so no price");
}

TEST(Bursts, WithNoTableOnlyJobsThatAskBurst) {
  check_pools(
      kSite,
      {{"unasked", at_site(""), "site"},
       {"asked", at_site("--burst-after=auto"), "@l4"},
       {"never", at_site("--burst-after=never"), "site"},
       {"the default partition", at_site("--burst-after=5", [](auto& job) { job.partitions = ""; }),
        "@l4"},
       {"to the pools named",
        at_site("--burst-after=5", [](auto& job) { job.partitions = "gpu,h100,a100"; }),
        "@h100,a100"},
       {"an srun that asks", at_site("--burst-after=5", [](auto& job) { job.interactive = true; }),
        "@l4"},
       {"over --max-cost", at_site("--burst-after=5 --max-cost=1"), "site"},
       {"another type",
        at_site("--burst-after=5", [](auto& job) { job.gpus_per_node.type = "v100"; }), "site"},
       {"the site's feature", at_site("--burst-after=5", [](auto& job) { job.features = "ib"; }),
        "site"},
       {"from a pool", at_site("--burst-after=5", [](auto& job) { job.partitions = "a100"; }),
        "refused"},
       {"resumable", at_site("--burst-after=5 --resumable"), "refused"}});
  EXPECT_THAT(outcome(parse(), at_site("--burst-after=5 --max-cost=1")),
              ::testing::StartsWith("does not burst, and leaves the job to gpu: "));
}

TEST(Bursts, ATableCoversOnlyWhatItsAdminCanHaveMeant) {
  const auto config =
      std::string(kSite) +
      "[burst.gpu]\nafter = 'auto'\npools = ['h100', 'a100']\naccounts = ['Vision']\n";
  check_pools(
      config,
      {{"one GPU pays for one", at_site(""), "@a100"},
       {"eight have both", at_site("", [](auto& job) { job.gpus_per_node = {8}; }), "@a100,h100"},
       {"its account", at_site("", [](auto& job) { job.account = "VISION"; }), "@a100"},
       {"another account", at_site("", [](auto& job) { job.account = "speech"; }), "site"},
       {"which may ask", at_site("--burst-after=1h", [](auto& job) { job.account = "speech"; }),
        "@a100"},
       {"its owner says no", at_site("--burst-after=never"), "site"},
       {"with a ceiling", at_site("--max-cost=5"), "@a100"},
       {"another partition", at_site("", [](auto& job) { job.partitions = "debug"; }), "site"},
       {"no GPU", at_site("", [](auto& job) { job.gpus_per_node = {}; }), "site"},
       {"no time limit", at_site("", [](auto& job) { job.time_limit.reset(); }), "site"},
       {"it could not come back", at_site("", [](auto& job) { job.interactive = true; }), "site"},
       {"a named node", at_site("", [](auto& job) { job.required_nodes = "n7"; }), "site"},
       {"one GPU on a whole machine",
        at_site("", [](auto& job) { job.gpus_per_node.type = "h100"; }), "site"},
       {"one GPU that keeps others off",
        at_site("", [](auto& job) { job.sharing = Sharing::kNone; }), "site"},
       {"a pool in its list", at_site("", [](auto& job) { job.partitions = "gpu,l4"; }), "l4"}});
  EXPECT_THAT(outcome(parse(config), at_site("")),
              EndsWith("or its account is not vision; --burst-after=never keeps it there"));
  EXPECT_EQ(outcome(parse(config), at_site("", [](auto& job) { job.gpus_per_node = {}; })),
            "untouched");
}

TEST(Bursts, ABadTableIsRefusedWithItsCause) {
  const auto error = [](const char* table) {
    return try_parse(std::string(kSite) + table).error();
  };
  EXPECT_THAT(error("[burst.gpu]\npools = ['a100']"), HasSubstr("after"));
  EXPECT_THAT(error("[burst.gpu]\nafter = 'soon'"), HasSubstr("auto or never"));
  EXPECT_THAT(error("[burst.gpu]\nafter = '1h'\npools = ['b200']"),
              HasSubstr("'b200' is not a pool"));
  EXPECT_THAT(error("[burst.a100-excl]\nafter = '1h'"), HasSubstr("the site's own"));
}

TEST(Defaults, ApplyWhereTheyMakeSenseAndYieldToTheJobsOwn) {
  const auto given = [](const char* defaults, JobRequest job) {
    job.defaults = read_default_options({std::string("CAPACITY_OPTIONS=") + defaults}).value();
    return job;
  };
  const JobRequest cloud{.partitions = "a100", .time_limit = 2h, .gpus_per_node = {8}};
  auto own = cloud;
  own.options = with("--capacity=dear --max-cost=64");
  auto srun = cloud;
  srun.interactive = true;
  const JobRequest bare{.default_partition = "gpu", .time_limit = 2h, .gpus_per_node = {8}};
  check({{"a source", given("--dws", cloud), "1 x a100 (8 GPUs), exclusive, via flex; at"},
         {"as in a comment", given("capacity: --dws; mine", cloud),
          "1 x a100 (8 GPUs), exclusive, via flex; at"},
         {"a ceiling", given("--max-cost 5", cloud), "refused: pool a100 may charge"},
         {"its own win", given("--dws,--max-cost=5", own),
          "1 x a100 (8 GPUs), exclusive, via dear; at"},
         {"not at the site", given("--dws --max-cost=5", at_site("")), "untouched"},
         {"nor with no GPU", given("--dws", {}), "untouched"},
         {"no burst from a pool", given("--burst-after=5 --dws", cloud), "1 x a100"},
         {"but from the site", given("--burst-after=5 --resumable", at_site("")), "1 x l4"},
         {"an srun is not resumable", given("--resumable --dws", srun),
          "1 x a100 (8 GPUs), exclusive"}});
  check_pools(site_with("route_gpu_jobs = true", ""),
              {{"a ceiling sends nothing to the cloud", given("--max-cost=500", bare), "site"},
               {"a source does", given("--dws", bare), "a100"},
               {"a burst starts at the site", given("--dws --burst-after=5", bare), "@a100"}});
  EXPECT_THAT(read_default_options({"CAPACITY_OPTIONS=--dsw"}).error(),
              ::testing::StartsWith("CAPACITY_OPTIONS: '--dsw' in it is not one of --dws"));
}

}  // namespace
}  // namespace capacity::test
