#include "core/placement/fit.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

using Count = std::int64_t;
constexpr Count kAny = Count{1} << 31;

Count divide_up(Count total, Count each) { return (total + each - 1) / each; }
Count how_many_fit(Count room, Count each) { return each > 0 ? room / each : kAny; }
Count times(Count a, Count b) { return std::min(std::min(a, kAny) * std::min(b, kAny), kAny); }

struct Needs {
  Count gpus = 0;
  Count cpus = 0;
  Count mb = 0;
};

// What one machine needs in order to hold this many of the job's tasks and of its --gpus.
Needs needs_of(const JobRequest& job, Count tasks, Count gpus) {
  Needs needs;
  needs.gpus = std::max({gpus, job.gpus_per_node.count, times(job.gpus_per_task.count, tasks),
                         times(job.gpus_per_socket.count, std::max<Count>(job.sockets_per_node, 1)),
                         job.tasks_per_gpu > 0 ? divide_up(tasks, job.tasks_per_gpu) : 0});
  tasks = job.overcommit ? 1 : std::max(tasks, times(needs.gpus, job.tasks_per_gpu));
  needs.cpus = std::max({job.cpus_per_node, times(tasks, std::max<Count>(job.cpus_per_task, 1)),
                         times(needs.gpus, job.cpus_per_gpu)});
  needs.mb = std::max(
      {job.mb_per_node, times(needs.cpus, job.mb_per_cpu), times(needs.gpus, job.mb_per_gpu)});
  return needs;
}

Result<> check_machine(const Pool& pool, const Needs& needs) {
  if (needs.gpus > pool.gpus) {
    return fail("has {} a machine, and the job needs {} on one; ask for fewer, or more nodes",
                counted(pool.gpus, "GPU"), needs.gpus);
  }
  if (needs.cpus > pool.cpus) {
    return fail("has {} a machine, and the job needs {} on one; ask for fewer, or more nodes",
                counted(pool.cpus, "CPU"), needs.cpus);
  }
  if (needs.mb > usable_memory_mb(pool)) {
    return fail(
        "has {0}M of memory for jobs on a machine, and the job needs {1}M; ask for at "
        "most --mem={0}M",
        usable_memory_mb(pool), needs.mb);
  }
  return {};
}

// With --ntasks, --ntasks-per-node is only a ceiling.
Needs needs_when_spread(const JobRequest& job, Count machines) {
  const auto tasks =
      job.tasks > 0 ? divide_up(job.tasks, machines) : std::max<Count>(job.tasks_per_node, 1);
  return needs_of(job, tasks, divide_up(job.gpus_per_job.count, machines));
}

Count fewest_machines(const Pool& pool, const JobRequest& job) {
  const auto memory = usable_memory_mb(pool);
  const auto cpus = std::min<Count>(pool.cpus, how_many_fit(memory, job.mb_per_cpu));
  const auto tasks_by_cpu = cpus / std::max<Count>(job.cpus_per_task, 1);
  const auto gpus =
      std::min({job.gpus_per_node.count > 0 ? job.gpus_per_node.count : kAny, Count{pool.gpus},
                how_many_fit(cpus, job.cpus_per_gpu), how_many_fit(memory, job.mb_per_gpu),
                how_many_fit(tasks_by_cpu, job.tasks_per_gpu)});
  const auto tasks = std::min({job.tasks_per_node > 0 ? job.tasks_per_node : kAny,
                               job.overcommit ? kAny : tasks_by_cpu,
                               job.tasks_per_gpu > 0 ? gpus * job.tasks_per_gpu : kAny,
                               how_many_fit(gpus, job.gpus_per_task.count)});
  return std::max({Count{1}, divide_up(job.tasks, std::max<Count>(tasks, 1)),
                   divide_up(job.gpus_per_job.count, std::max<Count>(gpus, 1))});
}

}  // namespace

GpuCount gpus_wanted(const JobRequest& job) {
  GpuCount wanted{.count = job.tasks_per_gpu > 0 ? 1 : 0};
  for (const auto* gpus :
       {&job.gpus_per_job, &job.gpus_per_node, &job.gpus_per_socket, &job.gpus_per_task}) {
    if (gpus->count > 0) wanted.count = 1;
    if (gpus->type.empty()) continue;
    wanted.mixed_types = wanted.mixed_types || gpus->mixed_types ||
                         (!wanted.type.empty() && wanted.type != gpus->type);
    wanted.type = gpus->type;
  }
  return wanted;
}

Result<Fit> fit_job(const Pool& pool, const JobRequest& job) {
  const auto fewest = std::max(job.min_nodes, fewest_machines(pool, job));
  const auto machines = job.max_nodes > 0 ? std::min(fewest, job.max_nodes) : fewest;
  const auto needs = needs_when_spread(job, machines);
  if (const auto fits = check_machine(pool, needs); !fits) return tl::unexpected(fits.error());
  if (fewest > machines) {
    return fail("needs {} for this job; raise --nodes", counted(fewest, "machine"));
  }
  if (machines > pool.max_machines) {
    return fail("has at most {}, and the job needs {}", counted(pool.max_machines, "machine"),
                machines);
  }
  const bool whole = job.sharing == JobRequest::Sharing::kNone;
  const Count per_gpu =
      job.cpus_per_task > 0 || job.cpus_per_gpu > 0 || pool.gpus == 0 ? 0 : pool.cpus / pool.gpus;
  const auto cpus = whole ? pool.cpus : std::max(needs.cpus, needs.gpus * per_gpu);
  const auto memory = usable_memory_mb(pool);
  const auto mb =
      job.all_memory
          ? memory
          : std::max(needs.mb, cpus * (needs.mb > 0 ? job.mb_per_cpu : memory / pool.cpus));
  return Fit{.machines = static_cast<int>(machines),
             .most_machines =
                 static_cast<int>(std::clamp<Count>(job.max_nodes, machines, pool.max_machines)),
             .shared = {.gpus = whole ? pool.gpus : needs.gpus, .cpus = cpus, .memory_mb = mb},
             .needs_part = !whole && (pool.gpus == 0 || needs.gpus < pool.gpus) &&
                           needs.cpus < pool.cpus && !job.all_memory &&
                           needs.mb < usable_memory_mb(pool)};
}

}  // namespace capacity
