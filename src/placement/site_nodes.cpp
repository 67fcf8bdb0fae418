#include "placement/site_nodes.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "placement/terms.h"

namespace capacity {
namespace {

// Gives the job whole nodes, and every core as a task unless it says how many tasks it wants.
Refusable<> fill_mpi_nodes(Placement& placement, const Pool& pool, const JobRequest& job) {
  const auto cpus_per_task = std::max<std::int64_t>(job.cpus_per_task, 1);
  const auto room = pool.cpus / cpus_per_task;
  const auto nodes = job.min_nodes > 0 ? job.min_nodes : pool.max_machines;
  const bool too_many = !job.overcommit && (job.tasks_per_node > room || job.tasks > room * nodes);
  if (room == 0 || too_many || nodes > pool.max_machines) {
    return refuse(Obstacle::kShape,
                  "has {} with {}; ask for no more, or leave out --ntasks to get them all",
                  counted(pool.max_machines, "node"), counted(pool.cpus, "CPU"));
  }
  const auto by_tasks = job.overcommit ? 1 : (job.tasks + room - 1) / room;
  placement.machines = static_cast<int>(std::max<std::int64_t>({1, job.min_nodes, by_tasks}));
  auto& amendments = placement.amendments;
  if (job.tasks == 0 && job.tasks_per_node == 0 && job.tasks_per_gpu == 0) {
    amendments.min_nodes = amendments.max_nodes = placement.machines;
    amendments.tasks_per_node = static_cast<int>(room);
    amendments.tasks = amendments.tasks_per_node * placement.machines;
  }
  const auto per_node = std::max<std::int64_t>(job.tasks_per_node, amendments.tasks_per_node);
  const auto tasks = job.tasks > 0 ? job.tasks : per_node * placement.machines;
  placement.quote =
      fmt::format("{} x {} ({}), class mpi, one job at a time", placement.machines, pool.name,
                  tasks > 0 ? counted(tasks, "task") : counted(pool.cpus, "CPU"));
  // srun takes its task count from its own options, and only sbatch passes the job's on.
  if (job.interactive && amendments.tasks_per_node > 0) {
    placement.quote += fmt::format("; srun starts them all only with --ntasks={}", tasks);
  }
  return {};
}

}  // namespace

Result<const Pool*> find_site_pool(const Config& config, const JobRequest& job) {
  const auto& wanted = job.options.node_class;
  if (wanted.empty()) {
    const auto* pool = find_pool(config, job.partitions);
    return pool != nullptr && !pool->nodes.empty() ? pool : nullptr;
  }
  std::vector<std::string> classes;
  for (const auto& pool : config.pools) {
    if (pool.node_class != wanted) {
      if (!pool.nodes.empty()) classes.push_back(pool.node_class);
    } else if (job.partitions.empty() || job.partitions == pool.name) {
      return &pool;
    } else if (job.later_component) {
      return nullptr;
    } else {
      return fail("--node-class={} runs in the partition {}; drop --partition", wanted, pool.name);
    }
  }
  return fail("--node-class: no node is of class '{}'; this site has: {}", one_line(wanted, 40),
              classes.empty() ? "none" : join(classes, ", "));
}

Refusable<Placement> place_on_site_nodes(const Pool& pool, const JobRequest& job) {
  if (!job.later_component && job.options != JobOptions{.node_class = job.options.node_class,
                                                        .burst_after = job.options.burst_after}) {
    return fail(
        "pool {} is the site's own nodes, so options about cloud machines and their cost "
        "do not apply; drop them",
        pool.name);
  }
  Placement placement{.partitions = pool.name,
                      .time_limit = job.unlimited_time ? 0s : time_limit_of(pool, job),
                      .amendments = {.least_time = least_time_of(job)},
                      .quote = fmt::format("{}, class {}", pool.name, pool.node_class)};
  if (job.options.burst_after && !job.options.burst_after->never() &&
      job.options.burst_after != job.defaults.burst_after)
    placement.caution =
        fmt::format("does not burst: no pool has nodes of class {}", pool.node_class);
  auto placed = check_account(pool, job);
  if (placed && pool.node_class == kMpiClass) placed = fill_mpi_nodes(placement, pool, job);
  if (!placed) return refuse(placed.error().cause, "pool {} {}", pool.name, placed.error().text);
  return placement;
}

}  // namespace capacity
