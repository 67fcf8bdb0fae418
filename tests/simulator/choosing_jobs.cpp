#include "tests/simulator/choosing_jobs.h"

#include "capacity/placement.h"
#include "capacity/pool.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

void set_stock(World& w, const Pool& pool, std::optional<int> machines) {
  for (const auto& source : pool.sources) {
    w.cloud.stock.erase(source.name + "/a");
    w.cloud.stock.erase(source.name);
    if (machines) w.cloud.stock[source.name] = *machines;
  }
}

JobRequest random_chooser(Dice& dice, Time now) {
  constexpr std::array kLists{"a100,h100", "h100,a100", "a100,h100,l4", "l4,a100",
                              "site,h100,a100"};
  constexpr std::array kGpus{1, 1, 1, 2, 3, 4, 4, 8, 8};
  JobRequest job{.earliest_start = now, .gpus_per_job = {*dice.one_of(kGpus)}};
  job.time_limit = 4min * (1 + dice.below(5));
  if (dice.chance(50)) {
    job.partitions = "site";
    if (dice.chance(60)) job.options.burst_after = {BurstAfter::Kind::kTime, dice.up_to(90s)};
    if (dice.chance(15)) job.options.burst_after = {BurstAfter::Kind::kAuto};
    if (dice.chance(5)) job.options.burst_after = BurstAfter{};
  } else if (dice.chance(85)) {
    job.partitions = *dice.one_of(kLists);
  } else {
    job.options.capacity = {"flex", "h-plain", "plain"};
  }
  if (job.partitions != "site" || job.options.burst_after) {
    if (dice.chance(25)) job.options.mode = Mode::kExclusive;
    if (dice.chance(8)) job.options.max_wait = 90s;
    if (dice.chance(8))
      job.options.max_cost = Money{(2 + dice.below(12)) * std::int64_t{1'000'000}};
  }
  job.no_requeue = dice.chance(10);
  if (dice.chance(15)) job.array_tasks = 2 + dice.below(4);
  return job;
}

}  // namespace

void add_pools(Config& config, Dice& dice) {
  Pool& a100 = config.pools[0];
  Pool h100 = a100;
  h100.name = "h100";
  h100.gpus = 4;
  h100.max_machines = 2 + dice.below(3);
  h100.rate = Money{6'000'000};
  h100.user_exclusive.reset();
  h100.sources.pop_back();
  for (auto& source : h100.sources) {
    source.name = "h-" + source.name;
    source.pool = h100.name;
  }
  h100.semi_static->sources = {dice.chance(50) ? "h-flex" : "h-plain"};
  if (dice.chance(25)) h100.semi_static.reset();
  config.pools.push_back(std::move(h100));
  for (auto& pool : config.pools) {
    pool.gpu = pool.name;
    pool.cpus = 12 * pool.gpus;
    pool.memory_mb = std::int64_t{80'000} * pool.gpus;
    if (pool.semi_static) pool.semi_static->short_job = 5min;
  }
  if (dice.chance(60)) {
    BurstRule& rule = config.bursts["site"] = {{BurstAfter::Kind::kTime, dice.up_to(2min)}};
    if (dice.chance(50)) rule.pools = {"a100", "h100"};
    if (dice.chance(40)) rule.accounts = {"vision"};
  }
}

void add_site(World& w) {
  w.slurm.add_site_nodes("site", {.count = 1 + w.dice.below(2), .each = {8, 96, 640'000}});
}

void submit_chooser(World& w) {
  const auto request = random_chooser(w.dice, w.now);
  const auto placed = capacity::place(w.broker.file(), request);
  if (!placed) return;
  const auto placement = placed->value_or(Placement{});
  const int gpus = static_cast<int>(request.gpus_per_job.count);
  Submission job{.tag = placement.tag.value_or(Tag{.site = "site"}),
                 .gpus = gpus,
                 .limit = *request.time_limit,
                 .runs_for = w.dice.up_to(4min),
                 .fails = w.dice.chance(15),
                 .uid = {static_cast<std::uint32_t>(w.dice.below(3))},
                 .requeueable = !request.no_requeue,
                 .in_array = request.array_tasks > 1};
  job.account = job.uid.value == 0 ? "vision" : "speech";
  if (placement.tag && job.tag.choices.empty()) {
    job.nodes = placement.machines;
    job.gpus = (gpus + job.nodes - 1) / job.nodes;
    if (request.partitions.starts_with("site,")) job.other_partition = "elsewhere";
  }
  if (job.in_array) job.family = w.slurm.next_id();
  for (int task = 0; task < request.array_tasks; ++task) {
    w.note(fmt::format("job {} of {} asks for {} GPUs in '{}': {}", w.submit(job).value,
                       job.account, gpus, request.partitions, format_tag(job.tag)));
  }
}

void change_pools(World& w) {
  const Pool& pool = *w.dice.one_of(w.config.pools);
  const int roll = w.dice.below(10);
  if (roll < 4) {
    w.note("WEATHER: pool " + pool.name + " runs dry");
    set_stock(w, pool, 0);
  } else if (roll < 7) {
    w.note("WEATHER: pool " + pool.name + " has stock");
    set_stock(w, pool, 1 + w.dice.below(4));
  } else if (roll < 8) {
    w.note("WEATHER: every pool has stock at once");
    w.cloud.stock.clear();
  } else if (w.broker.is_up() && !w.broker.disk_full) {
    w.note("WEATHER: the broker is killed");
    w.promises.excuse_restart();
    w.broker.start();
  }
}

std::string dry_one_pool(World& w) {
  const Pool& dry = *w.dice.one_of(w.config.pools);
  w.note("only pool " + dry.name + " is dry from now on");
  w.cloud.stock.clear();
  set_stock(w, dry, 0);
  return dry.name;
}

}  // namespace capacity::model
