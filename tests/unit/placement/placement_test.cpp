#include "capacity/placement.h"

#include <random>

#include "capacity/pool.h"
#include "capacity/price.h"
#include "tests/unit/placement/outcomes.h"

namespace capacity::test {
namespace {

TEST(Placement, QuotesAndTagsADwsJob) {
  const auto placement = placed({.options = with("--dws --max-wait=2h --max-cost=500"),
                                 .time_limit = 12h,
                                 .gpus_per_node = kAllA100});
  EXPECT_EQ(placement.quote, "1 x a100 (8 GPUs), exclusive, via flex; at most $240.00");
  EXPECT_EQ(placement.partitions, "a100-excl");
  EXPECT_EQ(format_tag(placement.tag.value()),
            "capacity:v1 pool=a100 mode=exclusive sources=flex max_wait=2h max_cost=500.00 "
            "quote=240.00,20.00,2.50");
}

JobRequest resumable(const std::string& words,
                     const std::function<void(JobRequest&)>& change = {}) {
  JobRequest job{.options = with(words), .time_limit = 10 * kDay, .gpus_per_node = kAllA100};
  job.signal = Signal{10, 2min, true};
  if (change) change(job);
  return job;
}

TEST(Placement, QuotesAllTheSlicesOfAResumableJob) {
  check({{"the cheapest first, Spot too, and half an hour for a loss", resumable("--resumable"),
          "1 x a100 (8 GPUs), resumable, via cheap, flex or dear; $2400.00 to $7696.53"},
         {"longer than any lease", resumable("--resumable --dws"),
          "1 x a100 (8 GPUs), resumable, via flex; $4800.00 to $4805.33"},
         {"Spot alone pays for 23 losses", resumable("--resumable=1h --capacity=spot"),
          "1 x a100 (8 GPUs), resumable, via cheap; $2400.00 to $2630.17"},
         {"the ceiling is for all of them", resumable("--resumable --dws --max-cost=4000"),
          "refused: pool a100 may charge $4805.34, which is over --max-cost=4000.00"},
         {"one GPU pays for one",
          resumable("--resumable", [](auto& job) { job.gpus_per_node = kOneA100; }),
          "1 x a100 (1 GPU), semi-static, resumable, via flex; $600.00 to $600.04"}});
}

TEST(Placement, GivesSlurmAResumableJobsFirstSliceAndTheTagItsWork) {
  const auto job =
      resumable("--resumable=10m --dws", [](auto& one) { one.deadline = Time(30 * kDay); });
  EXPECT_EQ(placed(job).time_limit, 7 * kDay - 15min);
  EXPECT_EQ(placed(job).tag.value().resumable, (Resumable{10 * kDay, 10min, Time(30 * kDay)}));
  EXPECT_EQ(
      placed(resumable("--resumable", [](auto& one) { one.gpus_per_node = kOneA100; })).time_limit,
      6h);
}

TEST(Placement, RefusesAResumableJobThatCouldNotBeResumed) {
  const auto but = [](const std::function<void(JobRequest&)>& change) {
    return resumable("--resumable --dws", change);
  };
  check({{"srun", but([](auto& job) { job.interactive = true; }),
          "refused: --resumable needs sbatch"},
         {"no requeue", but([](auto& job) { job.no_requeue = true; }),
          "refused: a --resumable job is requeued"},
         {"no work", but([](auto& job) { job.time_limit.reset(); }),
          "refused: --resumable needs the job's total work"},
         {"--time-min", but([](auto& job) { job.least_time = 1h; }),
          "refused: a --resumable job gets all its --time"},
         {"components", but([](auto& job) { job.heterogeneous = true; }),
          "refused: a heterogeneous job"},
         {"the site's nodes", but([](auto& job) { job.partitions = "site,a100"; }),
          "refused: a --resumable job runs only in a pool; drop site"},
         {"too late", but([](auto& job) { job.deadline = Time(9 * kDay); }),
          "refused: the job cannot run for 10d before"}});
}

TEST(Placement, ADeadlineOrdersSourcesByPriceAndKeepsAWholeMachineJobSureOfIt) {
  const auto due = [](const std::string& words, GpuCount gpus) {
    JobRequest job{.options = with(words), .time_limit = 30min, .gpus_per_node = gpus};
    job.deadline = Time(kDay);
    return job;
  };
  check({{"by price", due("--capacity=dear,flex --capacity-mode=exclusive", kAllA100),
          "1 x a100 (8 GPUs), exclusive, via flex, then dear; $10.00 to $16.00"},
         {"the warm set only queues", due("--max-wait=1d", kAllA100),
          "1 x a100 (8 GPUs), exclusive, via flex, then dear"},
         {"one GPU does not pay for eight unasked", due("--max-wait=1d", kOneA100),
          "1 x a100 (1 GPU), semi-static, via flex; at most $1.25; only --capacity-mode=exclusive "
          "is sure"}});
}

TEST(Placement, DropsCpusPerGpuOnlyIfItWouldLeaveATaskWithoutACpu) {
  const auto drops = [](GpuCount gpus, int tasks) {
    JobRequest job{.partitions = "a100-excl", .cpus_per_gpu = 2};
    job.gpus_per_node = gpus;
    job.tasks = tasks;
    return placed(job).amendments.drops_cpus_per_gpu;
  };
  EXPECT_TRUE(drops(kOneA100, 3));
  EXPECT_FALSE(drops(kOneA100, 2));
  EXPECT_FALSE(drops({}, 1));
}

TEST(Placement, LeavesOtherJobsAlone) {
  check({
      {"no GPUs", {.tasks = 4}, "untouched"},
      {"the site's partition", {.partitions = "gpu", .gpus_per_node = kOneA100}, "untouched"},
      {"a mode that the pool lacks", {.partitions = "l4-semi"}, "untouched"},
      {"it names nodes", {.gpus_per_node = kOneA100, .required_nodes = "n[1-2]"}, "untouched"},
      {"a later component inherits --dws",
       {.options = with("--dws"), .later_component = true},
       "untouched"},
  });
  check({{"routing is off", {.gpus_per_node = kOneA100}, "untouched"}},
        parse(site_with("route_gpu_jobs = true", "")));
}

TEST(Placement, PicksTheCheapestPoolThatFits) {
  check({
      {"one GPU of any type", {.gpus_per_node = {1}}, "1 x l4 (1 GPU), exclusive"},
      {"too many CPUs for l4", {.gpus_per_node = {1}, .cpus_per_task = 9}, "1 x a100 (1 GPU)"},
      {"too much memory for a100", {.gpus_per_node = {1}, .mb_per_node = 700'000}, "1 x h100"},
      {"each node has a task", {.gpus_per_job = {2}, .tasks = 1}, "1 x a100 (2 GPUs)"},
      {"--ntasks-per-node needs room",
       {.gpus_per_node = {1}, .tasks = 2, .tasks_per_node = 9},
       "1 x a100"},
      {"l4 has one socket", {.gpus_per_node = {1}, .sockets_per_node = 2}, "1 x a100"},
      {"--exclusive counts every CPU's memory",
       {.gpus_per_node = {1}, .mb_per_cpu = 8192, .sharing = Sharing::kNone},
       "1 x h100"},
      {"--gpus may spread", {.gpus_per_job = {2}}, "2 x l4 (2 GPUs)"},
      {"but not past --nodes", {.gpus_per_job = {2}, .max_nodes = 1}, "1 x a100 (2 GPUs)"},
      {"the account is not allowed", {.account = "bio", .gpus_per_node = {2}}, "1 x h100"},
      {"-p narrows", {.partitions = "a100,h100", .gpus_per_node = {1}}, "1 x a100"},
      {"-p needs no GPUs", {.partitions = "l4"}, "1 x l4"},
      {"nor does a named source", {.options = with("--reservation-pool=team")}, "1 x h100"},
      {"no GPUs", {.options = with("--capacity=on-demand")}, "1 x class (1 CPU), semi-static"},
  });
  check(
      {{"default_gpu", {.gpus_per_node = {1}}, "1 x a100"},
       {"yields to -p", {.partitions = "l4", .gpus_per_node = {1}}, "1 x l4"},
       {"and to a source", {.options = with("--capacity=team"), .gpus_per_node = {1}}, "1 x h100"}},
      parse(site_with("route_gpu_jobs", "default_gpu = 'a100'\nroute_gpu_jobs")));
}

TEST(Placement, CountsMachinesFromEveryKindOfRequest) {
  const struct {
    const char* why;
    JobRequest job;
    int machines;
  } cases[] = {
      {"--nodes", {.gpus_per_node = kOneA100, .min_nodes = 3, .max_nodes = 3}, 3},
      {"a range", {.gpus_per_node = kOneA100, .min_nodes = 2, .max_nodes = 99}, 16},
      {"--gpus", {.gpus_per_job = {17, "a100"}}, 3},
      {"--gpus and --gpus-per-node", {.gpus_per_job = kAllA100, .gpus_per_node = {2}}, 4},
      {"--gpus-per-task", {.gpus_per_task = {3, "a100"}, .tasks = 5}, 3},
      {"--gpus-per-socket", {.gpus_per_socket = {4, "a100"}, .sockets_per_node = 2}, 1},
      {"--ntasks-per-gpu", {.partitions = "a100", .tasks = 32, .tasks_per_gpu = 2}, 2},
      {"--ntasks-per-node", {.gpus_per_node = kOneA100, .tasks = 9, .tasks_per_node = 4}, 3},
      {"--cpus-per-task", {.gpus_per_node = kOneA100, .tasks = 3, .cpus_per_task = 50}, 3},
      {"--ntasks-per-socket", {.gpus_per_node = kAllA100, .tasks = 8, .tasks_per_socket = 2}, 2},
      {"--spread-job", {.gpus_per_node = kAllA100, .tasks = 8, .spread = true}, 8},
      {"--use-min-nodes",
       {.gpus_per_node = kAllA100, .min_nodes = 2, .max_nodes = 4, .fewest_nodes = true},
       2},
      {"--nodelist", {.gpus_per_node = {1}, .required_nodes = "a100-excl-[1,3],a100-excl-3"}, 2},
      {"--overcommit", {.gpus_per_node = kOneA100, .tasks = 500, .overcommit = true}, 1},
      {"--cpus-per-gpu", {.gpus_per_job = kAllA100, .cpus_per_gpu = 24}, 2},
      {"--mem-per-gpu", {.gpus_per_job = kAllA100, .mb_per_gpu = 300'000}, 4},
      {"--mem-per-cpu", {.gpus_per_node = kOneA100, .tasks = 7, .mb_per_cpu = 100'000}, 2},
  };
  for (const auto& c : cases) EXPECT_EQ(placed(c.job).machines, c.machines) << c.why;
}

TEST(Placement, ChoosesTheMode) {
  const auto dws = with("--dws");
  check({
      {"part of a machine",
       {.time_limit = 3h, .gpus_per_node = {2, "a100"}},
       "1 x a100 (2 GPUs), semi-static, via flex; at most $15.00"},
      {"short", {.time_limit = 30min, .gpus_per_node = kAllA100}, "1 x a100 (8 GPUs), semi-static"},
      {"long", {.time_limit = 31min, .gpus_per_node = kAllA100}, "1 x a100 (8 GPUs), exclusive"},
      {"all the memory",
       {.gpus_per_node = kOneA100, .all_memory = true},
       "1 x a100 (8 GPUs), excl"},
      {"--exclusive",
       {.gpus_per_node = kOneA100, .sharing = Sharing::kNone},
       "1 x a100 (8 GPUs), exclusive"},
      {"--exclusive=user pays for the machine",
       {.time_limit = 1h, .gpus_per_node = kOneA100, .sharing = Sharing::kOwnJobsOnly},
       "1 x a100 (8 GPUs), user-exclusive, via flex; at most $20.00"},
      {"two nodes", {.gpus_per_node = kOneA100, .min_nodes = 2}, "2 x a100 (16 GPUs), exclusive"},
      {"--mincpus adds tasks",
       {.partitions = "gpu,a100", .gpus_per_task = {1}, .tasks = 3, .cpus_per_node = 20},
       "1 x a100 (8 GPUs)"},
      {"by partition",
       {.partitions = "a100-excl", .gpus_per_node = {1}},
       "1 x a100 (8 GPUs), excl"},
      {"by option",
       {.options = with("--capacity-mode=semi-static"),
        .time_limit = 9h,
        .gpus_per_node = kAllA100},
       "1 x a100 (8 GPUs), semi-static"},
      {"the set's source is not accepted",
       {.options = with("--capacity=dear"), .time_limit = 1h, .gpus_per_node = kOneA100},
       "1 x a100 (8 GPUs), exclusive, via dear; at most $32.00; not semi-static: its machines may "
       "come from flex"},
      {"no GPU, so sharing would be free", {.partitions = "a100"}, "1 x a100 (8 GPUs), exclusive"},
      {"longer than the lease",
       {.options = dws,
        .time_limit = 24h,
        .gpus_per_node = kOneA100,
        .sharing = Sharing::kOwnJobsOnly},
       "1 x a100 (8 GPUs), exclusive, via flex; at most $480.00; not user-exclusive: its lease "
       "allows at most --time=23:45:00"},
  });
}

TEST(Placement, ChoosesSourcesAndQuotesTheDearest) {
  const auto job = [](const std::string& words, Seconds limit = 1h, int tasks = 1) {
    return JobRequest{.options = with(words),
                      .time_limit = limit,
                      .gpus_per_node = kAllA100,
                      .array_tasks = tasks};
  };
  const std::pair<JobRequest, const char*> cases[] = {
      {job(""), "via flex, then dear; at most $32.00"},
      {job("--capacity=spot,dws,cheap"), "via cheap, then flex; at most $20.00"},
      {job("", 7 * kDay),
       "via dear; at most $5376.00; not flex: it allows at most --time=6-23:45:00"},
      {job("--max-cost=20"), "via flex; at most $20.00; not dear: over --max-cost"},
      {job("--dws --keep=30m"), "via flex; at most $30.00; counts --keep=30m"},
      {job("--dws", 1h, 16), "via flex; at most $320.00 for 16 tasks"},
      // A failure in the first 5 minutes keeps the machine for 15.
      {job("--dws --capacity-mode=exclusive", 6min), "via flex; at most $6.67"},
  };
  for (const auto& [request, end] : cases) {
    EXPECT_EQ(outcome(parse(), request), std::string("1 x a100 (8 GPUs), exclusive, ") + end);
  }
}

TEST(Placement, GivesThePoolsDefaultTimeAndSaysSo) {
  const auto placement = placed({.partitions = "class", .tasks = 32});
  EXPECT_EQ(placement.time_limit, 2h);
  EXPECT_EQ(placement.quote,
            "2 x class (32 CPUs), exclusive, via plain; at most $3.60; time limit 2h");
  EXPECT_EQ(placed({.partitions = "class", .least_time = 3h}).time_limit, 3h);
}

TEST(Placement, KeepsTheSitesPartitionsInAList) {
  EXPECT_EQ(placed({.partitions = "l4,gpu", .gpus_per_node = {1}}).partitions, "gpu,l4-excl");
}

TEST(Placement, LeavesAJobThatNoPoolCanRunToTheSitesPartitions) {
  for (const JobRequest& job :
       std::vector<JobRequest>{{.partitions = "gpu,l4", .gpus_per_node = {4}},
                               {.partitions = "gpu,l4", .unlimited_time = true},
                               {.partitions = "gpu,l4", .required_nodes = "n1"},
                               {.options = with("--max-cost=0.01"), .partitions = "l4,gpu"}}) {
    const auto placement = placed(job);
    EXPECT_THAT(placement.quote, ::testing::StartsWith("drops l4, and leaves the job to gpu: "));
    EXPECT_EQ(placement.partitions, "gpu");
    EXPECT_EQ(placement.tag, std::nullopt);
    EXPECT_EQ(placement.time_limit, 0s);
    EXPECT_EQ(placement.amendments, Amendments{});
  }
}

Config with_two_threads() {
  auto config = parse();
  for (auto& pool : config.pools) pool.threads_per_core = 2;
  return config;
}

TEST(Placement, CountsIdleThreadsAsSlurmDoes) {
  const auto config = with_two_threads();
  JobRequest job{
      .partitions = "a100-semi", .gpus_per_node = {3}, .tasks = 3, .mb_per_cpu = 102'400};
  job.threads_per_core = 1;
  EXPECT_THAT(outcome(config, job), HasSubstr("pays for 47% of the machine"));

  // The partition's CPUs for eight GPUs are all the threads, of which it may use half.
  job = {.partitions = "a100-semi", .gpus_per_node = {8}};
  job.tasks_per_core = 1;
  EXPECT_EQ(place(config, job).value().value().amendments.cpus_per_task, 1);
}

TEST(Placement, NeverHalvesTheMemoryOfAListedJobThatHasACoreWithTwoThreads) {
  const auto config = with_two_threads();
  JobRequest job{.partitions = "h100,gpu", .gpus_per_node = {1}, .mb_per_cpu = 16'384};
  EXPECT_THAT(outcome(config, job), HasSubstr("name it alone, or use --mem"));
  job.cpus_per_task = 2;
  EXPECT_EQ(place(config, job).value().value().amendments.memory_mb, 32'768);
}

TEST(Placement, BindsTheNodeCountUnlessTheSitesNodesMayNeedMore) {
  EXPECT_EQ(placed({.partitions = "l4", .tasks = 20}).amendments.max_nodes, 3);
  EXPECT_EQ(placed({.partitions = "l4,small", .tasks = 20}).amendments, Amendments{});
}

TEST(Placement, NamedNodesPickThePoolAndTheMode) {
  check({
      {"exclusive",
       {.gpus_per_node = {1}, .required_nodes = "a100-excl-2"},
       "1 x a100 (8 GPUs), exclusive"},
      {"shared",
       {.gpus_per_node = {8}, .required_nodes = "a100-semi-1"},
       "1 x a100 (8 GPUs), semi-static"},
      {"two modes",
       {.partitions = "a100", .required_nodes = "a100-semi-1,a100-excl-1"},
       "refused: the nodes"},
      {"another pool's",
       {.partitions = "l4", .required_nodes = "a100-excl-1"},
       "refused: the nodes"},
      {"a pool is excluded", {.gpus_per_node = {1}, .excluded_nodes = "l4-excl-[1-8]"}, "1 x a100"},
      {"a set is excluded",
       {.gpus_per_node = kOneA100, .excluded_nodes = "a100-semi-[1-4]"},
       "1 x a100 (8 GPUs), exclusive"},
      {"a reservation",
       {.partitions = "a100", .gpus_per_node = {1}, .reservation = "r"},
       "1 x a100 (8 GPUs), exclusive"},
  });
}

TEST(Placement, ASharedJobPaysForItsLargestShare) {
  const auto quote = [](JobRequest job) {
    job.time_limit = 1h;
    job.gpus_per_node = kOneA100;
    return placed(job).quote;
  };
  const std::string start = "1 x a100 (1 GPU), semi-static, via flex; at most ";
  EXPECT_EQ(quote({.cpus_per_task = 2}), start + "$2.50");
  EXPECT_EQ(quote({.cpus_per_task = 48}),
            start + "$10.00; pays for 50% of the machine, its share of the CPUs");
  EXPECT_EQ(quote({.mb_per_node = 496'128}),
            start + "$15.00; pays for 75% of the machine, its share of the memory");
  EXPECT_EQ(quote({.mb_per_cpu = 16'384}), start + "$2.50") << "CPUs that it did not ask for";
  check({{"which also decides the pool", {.gpus_per_node = {1}, .cpus_per_task = 12}, "1 x a100"},
         {"which also decides the pool", {.gpus_per_node = {1}, .cpus_per_task = 90}, "1 x h100"}},
        parse(site_with("rate = 6", "rate = 2")));
}

TEST(Placement, QuotesADatedRateThatMayApply) {
  using namespace std::chrono;
  auto config = parse();
  const sys_days june = 2031y / 6 / 1;
  config.billing.rates.push_back({.pool = "a100", .rate = Money{3'000'000}, .from = june});
  JobRequest job{.options = with("--dws --max-cost=240"),
                 .time_limit = 12h,
                 .earliest_start = june - days{9},
                 .gpus_per_node = kAllA100};
  EXPECT_THAT(outcome(config, job), ::testing::EndsWith("at most $240.00"));
  job.earliest_start = june - 6h;
  EXPECT_THAT(outcome(config, job), HasSubstr("may charge $288.00, which is over --max-cost"));
}

TEST(Placement, FitsTheTimeLimitToADeadlineOrALease) {
  const auto soon = placed({.deadline = Time(10min + 30s), .gpus_per_node = {1}});
  EXPECT_EQ(soon.time_limit, 10min);
  EXPECT_EQ(soon.amendments.least_time, 1min);
  EXPECT_EQ(placed({.time_limit = 5min, .deadline = Time(1h), .gpus_per_node = {1}})
                .amendments.least_time,
            0s);
  for (const bool unlimited : {false, true}) {
    JobRequest job{.options = with("--dws"),
                   .unlimited_time = unlimited,
                   .least_time = kDay,
                   .gpus_per_node = kAllA100};
    if (!unlimited) job.time_limit = 10 * kDay;
    EXPECT_EQ(placed(job).time_limit, 7 * kDay - 15min);
    EXPECT_THAT(placed(job).quote, HasSubstr("; time limit 6d23h45m"));
  }
}

TEST(Placement, SkipsWhatSlurmDoesNotHaveYet) {
  const auto slurm_has = [](const std::string& name) { return name.ends_with("100-excl"); };
  EXPECT_THAT(outcome(parse(), {.gpus_per_node = {1}}, slurm_has),
              ::testing::AllOf(::testing::StartsWith("1 x a100 (8 GPUs), exclusive"),
                               HasSubstr("not semi-static: it is not in Slurm yet")));
  EXPECT_THAT(outcome(parse(), {.partitions = "l4"}, slurm_has),
              HasSubstr("refused: pool l4 is not in Slurm yet"));
}

TEST(Placement, WarnsOfAJobThatIsLargerThanItsWholeBudget) {
  auto config = parse();
  config.budget = {.per_account = Money{100'000'000}, .accounts = {{"speech", Money{500'000'000}}}};
  const auto quote = [&](const char* account, Seconds limit) {
    return outcome(config, {.options = with("--dws"),
                            .account = account,
                            .time_limit = limit,
                            .gpus_per_node = kAllA100});
  };
  EXPECT_THAT(
      quote("vision", 12h),
      HasSubstr("$240.00; that is more than the account's whole monthly budget of $100.00"));
  EXPECT_THAT(quote("Speech", 12h), ::testing::EndsWith("$240.00"));
  EXPECT_THAT(quote("", 12h), ::testing::EndsWith("$240.00"))
      << "the default account may be speech";
  EXPECT_THAT(quote("", 48h), HasSubstr("budget of $500.00"));
}

TEST(Placement, TellsSrunThatAFailureKeepsItsMachines) {
  JobRequest job{.options = with("--dws"), .time_limit = 4h, .gpus_per_node = kAllA100};
  EXPECT_EQ(placed(job).caution, "");
  job.interactive = true;
  EXPECT_EQ(placed(job).caution,
            "if it fails in its first 5m, its machines are kept for 15m at your cost; `scapacity "
            "release` ends that");
  job.options = with("--capacity=dear");
  EXPECT_EQ(placed(job).caution, "");
}

TEST(Placement, ARefusalSaysWhatWouldWork) {
  const std::pair<JobRequest, const char*> cases[] = {
      {{.gpus_per_node = {1, "v100"}}, "no pool has gpu:v100; the pools are: a100 (8 x gpu:a100)"},
      {{.gpus_per_node = {9, "a100"}}, "has 8 GPUs a machine, and the job needs 9"},
      {{.gpus_per_node = {9}}, "no pool can run this job:\n  pool a100 has 8 GPUs"},
      {{.gpus_per_node = kOneA100, .cpus_per_task = 97}, "has 96 CPUs a machine"},
      {{.gpus_per_node = kOneA100, .mb_per_node = 696'320}, "at most --mem=661504M"},
      {{.gpus_per_node = kOneA100, .min_nodes = 17}, "at most 16 machines"},
      {{.gpus_per_job = kOneA100, .gpus_per_node = {1, "l4"}}, "one type of GPU"},
      {{.account = "bio", .gpus_per_node = kOneA100}, "it allows vision, speech"},
      {{.unlimited_time = true, .gpus_per_node = kOneA100}, "like --time="},
      {{.options = with("--dws"), .time_limit = 7 * kDay, .gpus_per_node = kAllA100},
       "the longest limit that fits is --time=6-23:45:00"},
      {{.options = with("--max-cost=100"), .time_limit = 12h, .gpus_per_node = kAllA100},
       "may charge $240.00, which is over --max-cost=100.00; raise it to 240.00, or use "
       "--time=05:00:00"},
      {{.options = with("--max-cost=30"), .gpus_per_node = kOneA100, .array_tasks = 16},
       "may charge $40.00"},
      {{.options = with("--capacity=nope"), .gpus_per_node = {1}}, "has: flex (dws, pool a100)"},
      {{.options = with("--reservation-pool=flex")}, "has: team (reservation, pool h100)"},
      {{.options = with("--dws --reservation-pool=team")}, "drop one"},
      {{.options = with("--dws"), .gpus_per_node = {8, "h100"}}, "pool h100 has, from team"},
      {{.options = with("--dws"), .partitions = "h100"},
       "no source that --dws allows; without it, --capacity can name team"},
      {{.options = with("--dws --capacity=dear")},
       "--dws and --capacity=dear allow no source in common; drop one, which may be in an #SBATCH"},
      {{.options = with("--keep=3650d"), .gpus_per_node = kAllA100}, "the most is 30d"},
      {{.options = with("--dws --keep=8d"), .gpus_per_node = kAllA100},
       "cannot hold one for --keep=8d"},
      {{.partitions = "a100-semi", .gpus_per_node = kOneA100, .sharing = Sharing::kOwnJobsOnly},
       "open to every user"},
      {{.options = with("--dws")}, "add --gres=gpu:TYPE:COUNT"},
      {{.options = with("--dws"), .partitions = "debug"}, "drop --partition"},
      {{.partitions = "a100-semi", .gpus_per_node = kOneA100, .min_nodes = 2},
       "one-node jobs only"},
      {{.options = with("--capacity-mode=semi-static"), .partitions = "l4"}, "no such set"},
      {{.options = with("--capacity-mode=semi-static"), .partitions = "a100-excl"}, "two modes"},
      {{.options = with("--node-class=big")}, "this site has: mpi"},
      {{.options = with("--node-class=mpi"), .tasks = 49}, "1 node with 48 CPUs"},
      {{.options = with("--node-class=mpi"), .partitions = "debug"}, "drop --partition"},
      {{.options = with("--node-class=mpi --dws")}, "the site's own nodes"},
  };
  for (const auto& [job, advice] : cases) {
    EXPECT_THAT(outcome(parse(), job),
                ::testing::AllOf(::testing::StartsWith("refused"), HasSubstr(advice)));
  }
}

TEST(Placement, AnMpiJobGetsEveryCoreAsATaskUnlessItCountsItsOwn) {
  const auto mpi = with("--node-class=mpi");
  const auto whole = placed({.options = mpi});
  EXPECT_EQ(whole.partitions, "solver");
  EXPECT_EQ(whole.amendments.tasks_per_node, 48);
  EXPECT_EQ(whole.tag, std::nullopt);
  EXPECT_EQ(placed({.partitions = "solver", .cpus_per_task = 4}).amendments.tasks_per_node, 12);
  EXPECT_EQ(placed({.options = mpi, .tasks = 6}).amendments.tasks_per_node, 0);
}

// The broker holds a job whose tag it disagrees with, so the two must never differ.
TEST(Placement, WhateverItAcceptsKeepsToItsLeasesAndItsCeiling) {
  const auto config = parse();
  std::mt19937 random(11);
  const auto some = [&]() -> std::int64_t {
    constexpr std::array<std::int64_t, 8> kCounts{1, 2, 3, 8, 9, 64, 65'533, 1'000'000'000};
    return random() % 3 == 0 ? kCounts.at(random() % (random() % 4 == 0 ? 8 : 4)) : 0;
  };
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    const JobRequest job{.options = {.dws = random() % 2 == 0,
                                     .max_cost = Money{std::int64_t{1'000'000} << random() % 14},
                                     .keep = some() % 100 * 1min},
                         .time_limit = (random() % 12'000 >> random() % 8) * 1min + 1min,
                         .gpus_per_job = {some()},
                         .gpus_per_node = {some()},
                         .gpus_per_task = {some()},
                         .min_nodes = some(),
                         .tasks = some(),
                         .tasks_per_gpu = some(),
                         .cpus_per_task = some(),
                         .mb_per_cpu = some(),
                         .array_tasks = some() + 1};
    const auto result = place(config, job);
    if (!result) continue;
    ++accepted;
    const auto& placement = result->value();
    const auto& tag = placement.tag.value();
    const auto& pool = *find_pool(config, tag.pool);
    ASSERT_EQ(placement.partitions, partition_name(pool, tag.mode));
    const auto most = tag.quote.value().most;
    ASSERT_LE(Money{most.micros * job.array_tasks}, job.options.max_cost);
    ASSERT_LE(placement.machines, tag.mode == Mode::kExclusive ? pool.max_machines : 1);
    ASSERT_FALSE(tag.sources.empty());
    for (const auto& name : tag.sources) {
      const auto& source = *find_source(pool, name);
      ASSERT_FALSE(source.traits.preemptible);
      ASSERT_TRUE(!job.options.dws || source.kind == "dws");
      ASSERT_LE(placement.time_limit, longest_limit(pool, source).value_or(kLongestDuration));
      if (tag.mode != Mode::kExclusive) continue;
      const auto time = longest_charged(pool, source, tag.mode, placement.time_limit, tag.keep);
      ASSERT_LE(charge_for(rate_of(pool, source), whole_machines(pool, placement.machines), time),
                most);
    }
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace capacity::test
