#include <algorithm>

#include "capacity/pool.h"
#include "capacity/shape.h"
#include "capacity/text.h"
#include "config/sections.h"
#include "config/values.h"

namespace capacity {
namespace {

constexpr int kMostMachines = 10'000;

// A list whose every item stands for one or more values. Repeats count once.
template <class T, class Parse>
void read_items(TableReader& table, std::string_view key, std::vector<T>& field, Parse parse) {
  std::vector<std::string> items;
  table.read(key, items);
  for (const auto& item : items) {
    const auto values = parse(item);
    if (!values) table.refuse(key, values.error());
    for (const auto& value : values.value_or(std::vector<T>())) {
      if (!contains(field, value)) field.push_back(value);
    }
  }
}

// Slurm keeps account names in lower case.
Result<std::vector<std::string>> parse_account(std::string_view text) {
  return parse_slurm_word(text).map(
      [](const std::string& name) { return std::vector<std::string>{lower(name)}; });
}

std::vector<std::string> read_source_names(TableReader& table, const Pool& pool) {
  std::vector<std::string> names;
  read_items(table, "sources", names, [&](const std::string& name) -> Result<decltype(names)> {
    if (find_source(pool, name) != nullptr) return std::vector<std::string>{name};
    return fail("this pool has no source '{}'; it has: {}", one_line(name, 40),
                choices(pool.sources));
  });
  if (!table.has("sources")) names = default_sources(pool);
  if (names.empty()) {
    table.refuse("sources", "name at least one source; preemptible ones are used only if named");
  }
  return names;
}

void read_idle(TableReader& table, WarmSet& set, const Pool& pool, Mode mode) {
  const bool shared = mode == Mode::kSemiStatic;
  set.follows_demand = table.has("idle") ? table.has_text("idle", "auto") : shared && pool.gpus > 0;
  std::string word;
  if (set.follows_demand) {
    table.read("idle", word);
    if (!shared) table.refuse("idle", R"(only semi_static can be "auto"; give a time or "never")");
    Seconds horizon = 1h;
    table.read("horizon", horizon, 1s, kDay);
    set.idle = horizon;
    return;
  }
  if (table.has("horizon")) {
    table.read("horizon", set.idle);
    table.refuse("horizon", R"(it applies only with idle = "auto"; remove it)");
  }
  if (table.has_text("idle", "never")) {
    table.read("idle", word);
    set.idle.reset();
  } else {
    table.read("idle", set.idle);
  }
}

WarmSet read_warm_set(TableReader& table, const Pool& pool, Mode mode) {
  WarmSet set{.max_machines = pool.max_machines, .sources = read_source_names(table, pool)};
  table.read("max_machines", set.max_machines, 1, pool.max_machines);
  table.read("min_machines", set.min_machines, 0, set.max_machines);
  table.read("short_job", set.short_job);
  table.read("lead", set.lead);

  auto longest = kLongestDuration;
  for (const auto& source : pool.sources) {
    if (!contains(set.sources, source.name)) continue;
    longest = std::min(longest, source.traits.max_lease.value_or(longest));
  }
  set.lease = std::min(set.lease, longest);
  table.read("lease", set.lease, lease_needed(pool, 1min), longest);
  read_idle(table, set, pool, mode);
  return set;
}

RecurringWindow read_window(TableReader& table, const Pool& pool, const Config& config) {
  RecurringWindow window;
  table.require({"name", "from", "to", "machines"});
  table.read_with("name", window.name, parse_name);
  const auto has_it = [&](const Pool& other) {
    return std::ranges::count(other.windows, window.name, &RecurringWindow::name) > 0;
  };
  if (has_it(pool) || std::ranges::any_of(config.pools, has_it)) {
    table.refuse("name", fmt::format("another window is named '{}'; rename one", window.name));
  }
  read_items(table, "days", window.days, parse_days);
  std::ranges::sort(window.days);
  if (window.days.empty()) table.refuse("days", R"(list at least one day, like ["mon-fri"])");
  table.read_with("from", window.from, parse_time_of_day);
  table.read_with("to", window.to, parse_time_of_day);
  table.read("time_zone", window.time_zone);
  table.read("machines", window.machines, 1, pool.max_machines);
  read_items(table, "accounts", window.accounts, parse_account);
  if (window.accounts.empty()) table.refuse("accounts", "list the team's accounts; the first pays");
  table.read("lead", window.lead, 0s, 7 * kDay);
  window.sources = read_source_names(table, pool);
  return window;
}

void read_shape_and_terms(TableReader& table, Pool& pool) {
  table.read("cpus", pool.cpus, 1, 65'000);
  table.read_with("memory", pool.memory_mb, parse_memory);
  table.read_with("gpu", pool.gpu, parse_slurm_word);
  table.read("gpus", pool.gpus, 0, 1024);
  if (pool.gpu.empty() != (pool.gpus == 0)) {
    table.refuse(pool.gpu.empty() ? "gpu" : "gpus",
                 "set both gpu (the type) and gpus (how many a machine has), or neither");
  }
  table.read("max_machines", pool.max_machines, 1, kMostMachines);
  table.read("rate", pool.rate);
  table.read("default_time", pool.default_time, 1min);
  pool.default_time = std::chrono::ceil<std::chrono::minutes>(pool.default_time);  // as Slurm does
  if (table.read_with("qos", pool.qos, parse_slurm_word)) pool.qos = lower(pool.qos);
  read_items(table, "allow_accounts", pool.allow_accounts, parse_account);
  if (table.has("allow_accounts") && pool.allow_accounts.empty()) {
    table.refuse("allow_accounts", "list at least one account, or leave the key out to allow all");
  }
}

void read_site_pool(TableReader& table, Pool& pool, const Config& config) {
  table.require({"nodes", "class"});
  if (pool.nodes.empty()) table.refuse("nodes", "list at least one node");
  if (pool.node_class == kMpiClass) {
    table.require({"cpus"});
  } else if (table.has("share") && !pool.share) {
    table.refuse("share", R"(only class = "mpi" can keep other jobs off its nodes; remove it)");
  } else {
    pool.share = true;
  }
  if (std::ranges::count(config.pools, pool.node_class, &Pool::node_class) > 0) {
    table.refuse("class", fmt::format("another pool has the class '{}'; list all its nodes in one",
                                      pool.node_class));
  }
  if (table.has("source")) {
    table.refuse("source", "a pool has either the site's own nodes or sources; make two pools");
    table.ignore_other_keys();
  }
  if (pool.max_machines == 0) {
    pool.max_machines = pool.node_class == kMpiClass ? 1 : static_cast<int>(pool.nodes.size());
  }
}

void read_topology(TableReader& table, Pool& pool) {
  table.read("sockets", pool.sockets, 1, 64);
  table.read("threads_per_core", pool.threads_per_core, 1, 8);
  const int unit = std::max(pool.sockets, 1) * threads_of(pool);
  if (pool.cpus % unit == 0) return;
  table.refuse(
      table.has("sockets") ? "sockets" : "threads_per_core",
      fmt::format("cpus counts threads, so it must be a multiple of sockets times "
                  "threads_per_core, which is {}; take all three from `slurmd -C` on a machine",
                  unit));
}

void read_cloud_pool(TableReader& table, Pool& pool, const Config& config,
                     const std::vector<CloudKind>& kinds) {
  table.require({"cpus", "memory", "max_machines", "rate"});
  read_topology(table, pool);
  table.read("boot_allowance", pool.boot_allowance, 1s, kDay);
  table.read("margin", pool.margin, 0s, kDay);
  table.read("early_failure", pool.early_failure, 0s, kDay);
  table.read("keep_after_failure", pool.keep_after_failure, 0s, kDay);
  table.table_list("source", [&](TableReader& source) {
    pool.sources.push_back(read_source(source, pool, config, kinds));
  });
  if (pool.sources.empty()) {
    table.refuse("", fmt::format("add a [[pool.{}.source]], or list the site's own nodes",
                                 one_line(pool.name, 40)));
  }
  table.table("semi_static", [&](TableReader& set) {
    pool.semi_static = read_warm_set(set, pool, Mode::kSemiStatic);
  });
  table.table("user_exclusive", [&](TableReader& set) {
    pool.user_exclusive = read_warm_set(set, pool, Mode::kUserExclusive);
  });
  table.table_list("window", [&](TableReader& window) {
    pool.windows.push_back(read_window(window, pool, config));
  });
  const auto always = [](const std::optional<WarmSet>& set) { return set ? set->min_machines : 0; };
  if (always(pool.semi_static) + always(pool.user_exclusive) > pool.max_machines) {
    table.refuse("max_machines", "must be at least the warm sets' min_machines together");
  }
}

}  // namespace

Pool read_pool(TableReader& table, const Config& config, const std::vector<CloudKind>& kinds) {
  Pool pool{.name = table.name()};
  if (const auto name = parse_name(pool.name); !name) table.refuse("", name.error());
  for (const auto mode : {Mode::kExclusive, Mode::kSemiStatic, Mode::kUserExclusive}) {
    if (const auto suffix = partition_name({}, mode); pool.name.ends_with(suffix)) {
      table.refuse("", fmt::format("names that end in {} are for partitions; rename it", suffix));
    }
  }
  read_shape_and_terms(table, pool);
  read_items(table, "nodes", pool.nodes, parse_node_list);
  table.read_with("class", pool.node_class, parse_name);
  table.read("share", pool.share);
  if (table.has("nodes") || table.has("class") || table.has("share")) {
    read_site_pool(table, pool, config);
  } else {
    read_cloud_pool(table, pool, config, kinds);
  }
  return pool;
}

}  // namespace capacity
