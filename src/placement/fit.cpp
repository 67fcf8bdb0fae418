#include "placement/fit.h"

#include <algorithm>

#include "capacity/shape.h"
#include "capacity/text.h"

namespace capacity {
namespace {

using Count = std::int64_t;
constexpr Count kAny = Count{1} << 31;

Count divide_up(Count total, Count each) { return (total + each - 1) / each; }
Count how_many_fit(Count room, Count each) { return each > 0 ? room / each : kAny; }
Count times(Count a, Count b) { return std::min(std::min(a, kAny) * std::min(b, kAny), kAny); }
Count or_any(Count limit) { return limit > 0 ? limit : kAny; }
Count or_one(Count count) { return std::max<Count>(count, 1); }

// How many of each core's threads the job will use.
Count threads_used(const Pool& pool, const JobRequest& job) {
  return std::min({Count{threads_of(pool)}, or_any(job.threads_per_core),
                   times(or_any(job.tasks_per_core), or_one(job.cpus_per_task))});
}

Count usable_cpus(const Pool& pool, const JobRequest& job) {
  return cores_of(pool) * threads_used(pool, job);
}

// Slurm works out the task count from the GPUs where it can.
Count task_count(const JobRequest& job) {
  if (job.tasks > 0 || job.gpus_per_job.count == 0) return job.tasks;
  if (job.gpus_per_task.count > 0) return job.gpus_per_job.count / job.gpus_per_task.count;
  return times(job.gpus_per_job.count, job.tasks_per_gpu);
}

// What one machine needs in order to hold this many of the job's tasks and of its --gpus.
Needs needs_of(const JobRequest& job, Count tasks, Count gpus) {
  Needs needs;
  needs.gpus = std::max({gpus, job.gpus_per_node.count, times(job.gpus_per_task.count, tasks),
                         times(job.gpus_per_socket.count, or_one(job.sockets_per_node)),
                         job.tasks_per_gpu > 0 ? divide_up(tasks, job.tasks_per_gpu) : 0});
  needs.tasks = std::max(tasks, times(needs.gpus, job.tasks_per_gpu));
  // A job of several tasks gets CPUs for as many as it allows on a node.
  const auto served = std::max(needs.tasks, task_count(job) > 1 ? job.tasks_per_node : 0);
  needs.cpus =
      std::max({job.cpus_per_node, times(job.overcommit ? 1 : served, or_one(job.cpus_per_task)),
                times(needs.gpus, job.cpus_per_gpu)});
  needs.mb = std::max(
      {job.mb_per_node, times(needs.cpus, job.mb_per_cpu), times(needs.gpus, job.mb_per_gpu)});
  return needs;
}

// With --ntasks, --ntasks-per-node is only a ceiling.
Needs needs_when_spread(const JobRequest& job, Count machines) {
  const auto tasks = task_count(job);
  return needs_of(job, tasks > 0 ? divide_up(tasks, machines) : or_one(job.tasks_per_node),
                  divide_up(job.gpus_per_job.count, machines));
}

// The tasks that Slurm wants room for on a machine, even if the job will have fewer there.
Count tasks_looked_for(const JobRequest& job) {
  for (const auto allowed : {job.tasks_per_node, job.tasks_per_socket, job.tasks_per_core}) {
    if (allowed > 0) return allowed;
  }
  return 0;
}

Needs room_wanted(const JobRequest& job, const Needs& needs) {
  const auto allowed = tasks_looked_for(job);
  auto room = needs;
  room.gpus = std::max(room.gpus, times(allowed, job.gpus_per_task.count));
  if (job.tasks_per_node > 0 || !job.overcommit) {
    room.cpus = std::max(room.cpus, times(allowed, or_one(job.cpus_per_task)));
  }
  room.mb = std::max(room.mb, times(room.cpus, job.mb_per_cpu));
  // On one node with GPUs, it looks for every task's CPUs in spite of --overcommit.
  if (job.max_nodes == 1 && needs.gpus > 0)
    room.cpus = std::max(room.cpus, times(needs.tasks, or_one(job.cpus_per_task)));
  return room;
}

// --ntasks-per-socket also bounds the CPUs that Slurm offers a job.
Count cpus_on_offer(const Pool& pool, const JobRequest& job) {
  return times(times(or_any(job.tasks_per_socket), sockets_of(pool)), or_one(job.cpus_per_task));
}

// A job with --gpus and --cpus-per-gpu is offered only the CPUs of a machine's GPUs.
Count cpus_of_gpus(const Pool& pool, const JobRequest& job) {
  const bool applies = job.gpus_per_job.count > 0 && job.gpus_per_node.count == 0;
  return applies ? or_any(times(pool.gpus, job.cpus_per_gpu)) : kAny;
}

// Slurm multiplies the amounts for each CPU and GPU by all that --exclusive gives a job.
Needs needs_of_whole(const Pool& pool, const JobRequest& job, Needs needs) {
  if (job.sharing != JobRequest::Sharing::kNone) return needs;
  needs.cpus = std::max(needs.cpus, times(pool.gpus, job.cpus_per_gpu));
  needs.mb = std::max(
      {needs.mb, times(usable_cpus(pool, job), job.mb_per_cpu), times(pool.gpus, job.mb_per_gpu)});
  return needs;
}

Refusable<> check_machine(const Pool& pool, const JobRequest& job, const Needs& needs) {
  constexpr auto kShape = Obstacle::kShape;
  if (needs.gpus > pool.gpus) {
    return refuse(kShape,
                  "has {} a machine, and the job needs {} on one; ask for fewer, or more nodes",
                  counted(pool.gpus, "GPU"), needs.gpus);
  }
  if (const auto cpus = usable_cpus(pool, job); needs.cpus > cpus) {
    return refuse(kShape,
                  "has {} a machine{}, and the job needs {} on one; ask for fewer, or more nodes",
                  counted(cpus, "CPU"),
                  cpus == pool.cpus
                      ? ""
                      : fmt::format(" at {} a core", counted(threads_used(pool, job), "thread")),
                  needs.cpus);
  }
  if (needs.mb > usable_memory_mb(pool)) {
    return refuse(kShape,
                  "has {0}M of memory for jobs on a machine, and the job needs {1}M; ask for at "
                  "most --mem={0}M",
                  usable_memory_mb(pool), needs.mb);
  }
  return {};
}

Refusable<> check_sockets(const Pool& pool, const JobRequest& job, const Needs& needs) {
  const Count sockets = sockets_of(pool);
  const auto cores = cores_of(pool) / sockets;
  const auto tasks = times(or_any(job.tasks_per_socket), sockets);
  if (job.sockets_per_node <= sockets && job.cores_per_socket <= cores &&
      job.threads_per_core <= threads_of(pool) &&
      job.tasks_per_socket <= cores * threads_used(pool, job) &&
      (job.overcommit || std::max(needs.tasks, job.tasks_per_node) <= tasks) &&
      times(needs.gpus, job.cpus_per_gpu) <= cpus_on_offer(pool, job)) {
    return {};
  }
  return refuse(
      Obstacle::kShape, "has {} of {} a machine, with {} each; ask for no more, or more nodes",
      counted(sockets, "socket"), counted(cores, "core"), counted(threads_of(pool), "thread"));
}

Count fewest_machines(const Pool& pool, const JobRequest& job) {
  const auto memory = usable_memory_mb(pool);
  const auto cpus = std::min({usable_cpus(pool, job), how_many_fit(memory, job.mb_per_cpu),
                              cpus_on_offer(pool, job), cpus_of_gpus(pool, job)});
  const auto tasks_by_cpu = job.overcommit ? kAny : cpus / or_one(job.cpus_per_task);
  const auto gpus =
      std::min({or_any(job.gpus_per_node.count), Count{pool.gpus},
                times(or_any(job.gpus_per_socket.count), sockets_of(pool)),
                how_many_fit(cpus, job.cpus_per_gpu), how_many_fit(memory, job.mb_per_gpu),
                how_many_fit(tasks_by_cpu, job.tasks_per_gpu)});
  const auto tasks = std::min({or_any(job.tasks_per_node), tasks_by_cpu,
                               job.tasks_per_gpu > 0 ? gpus * job.tasks_per_gpu : kAny,
                               how_many_fit(gpus, job.gpus_per_task.count)});
  return std::max({Count{1}, divide_up(task_count(job), or_one(tasks)),
                   divide_up(job.gpus_per_job.count, or_one(gpus))});
}

// Each node has at least one of the job's tasks and of its GPUs.
Count node_ceiling(const JobRequest& job) {
  const auto per_node = or_one(job.gpus_per_node.count);
  const auto by_gpus = job.gpus_per_job.count > 0 ? job.gpus_per_job.count / per_node : kAny;
  return or_one(std::min({or_any(job.max_nodes), or_any(task_count(job)), by_gpus}));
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

std::int64_t cpus_held(const Pool& pool, const JobRequest& job, std::int64_t tasks,
                       std::int64_t cpus) {
  const auto threads = threads_used(pool, job);
  // With one task to a core, no core serves two.
  const auto own_cores = job.tasks_per_core == 1 && !job.overcommit
                             ? times(tasks, divide_up(or_one(job.cpus_per_task), threads))
                             : 0;
  return std::min<Count>(std::max(divide_up(cpus, threads), own_cores) * threads_of(pool),
                         pool.cpus);
}

bool leaves_threads_idle(const Pool& pool, const JobRequest& job) {
  return threads_used(pool, job) < threads_of(pool);
}

std::int64_t cpus_with_memory(const Pool& pool, const JobRequest& job, std::int64_t held) {
  return held / threads_of(pool) * std::min(Count{threads_of(pool)}, or_any(job.threads_per_core));
}

std::int64_t range_end(const JobRequest& job) {
  return job.max_nodes == 0 && job.spread ? task_count(job) : job.max_nodes;
}

Refusable<Fit> fit_job(const Pool& pool, const JobRequest& job, std::int64_t listed, bool alone) {
  const auto least = std::max(job.min_nodes, std::min(listed, or_any(job.max_nodes)));
  const auto ceiling = std::max(least, node_ceiling(job));
  const auto fewest = std::max(least, fewest_machines(pool, job));
  const auto machines = std::min(fewest, ceiling);
  const auto needs = needs_when_spread(job, machines);
  const auto fits =
      check_machine(pool, job, needs_of_whole(pool, job, room_wanted(job, needs))).and_then([&] {
        return check_sockets(pool, job, needs);
      });
  if (!fits) return tl::unexpected(fits.error());
  if (fewest > machines) {
    return refuse(Obstacle::kShape, "needs {} for this job; raise --nodes",
                  counted(fewest, "machine"));
  }
  if (machines > pool.max_machines) {
    return refuse(Obstacle::kNodeCount, "has at most {}, and the job needs {}",
                  counted(pool.max_machines, "machine"), machines);
  }
  // A job that counts its GPUs in all, or for each task, spreads only as far as they need, unless
  // its --spread-job is made a range that also suits the site's nodes.
  const bool counts_gpus = job.gpus_per_job.count > 0 || job.gpus_per_task.count > 0;
  const bool grows =
      range_end(job) > 0 && !job.fewest_nodes && (job.max_nodes > 0 || !counts_gpus || !alone);
  const auto most = grows ? std::min<Count>(ceiling, pool.max_machines) : machines;
  return Fit{.machines = static_cast<int>(machines),
             .most_machines = static_cast<int>(most),
             .needs = needs};
}

}  // namespace capacity
