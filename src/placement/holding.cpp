#include "placement/holding.h"

#include <algorithm>

#include "capacity/shape.h"

namespace capacity {
namespace {

using Memory = Amendments::Memory;

bool names_memory(const JobRequest& job) {
  return job.all_memory || job.mb_per_node > 0 || job.mb_per_cpu > 0 || job.mb_per_gpu > 0;
}

// The partition's CPUs for each GPU must not make a job dearer, or keep it from running.
bool suits_usual_cpus(const Pool& pool, const JobRequest& job, const Needs& needs) {
  const auto usual = needs.gpus * usual_cpus_per_gpu(pool);
  return needs.cpus <= usual && cpus_held(pool, job, needs.tasks, usual) <= usual &&
         !leaves_threads_idle(pool, job) && job.mb_per_cpu <= usual_mb_per_cpu(pool) &&
         job.tasks_per_socket == 0 && !(job.overcommit && job.gpus_per_task.count > 0) &&
         (job.gpus_per_socket.count == 0 || job.sockets_per_node == sockets_of(pool));
}

// Slurm may find a job's GPUs on every socket, though it asks for fewer.
std::int64_t most_gpus(const Pool& pool, const JobRequest& job, const Needs& needs) {
  if (job.sharing == JobRequest::Sharing::kNone) return pool.gpus;
  return std::clamp<std::int64_t>(job.gpus_per_socket.count * sockets_of(pool), needs.gpus,
                                  pool.gpus);
}

// Newer releases offer a node's tasks no more CPUs than its GPUs bring. Without GPUs, Slurm keeps
// --cpus-per-gpu and makes no use of it.
bool has_too_few_cpus_per_gpu(const JobRequest& job, const Needs& needs) {
  const auto brought = needs.gpus * job.cpus_per_gpu;
  return brought > 0 && !job.overcommit && needs.tasks > brought;
}

// Says in other words what newer releases would spread over more nodes than it needs.
void keep_together(Amendments& amendments, const Pool& pool, const JobRequest& job,
                   const Fit& fit) {
  amendments.drops_overcommit = job.vain_overcommit;
  // No core has threads for more, and they would put tasks on a node only in such multiples.
  amendments.drops_tasks_per_core = job.tasks_per_core >= std::max(threads_of(pool), 2);
  // They would count the tasks of one socket.
  if (job.tasks_per_socket > 0 && job.tasks > job.tasks_per_socket && job.tasks_per_node == 0 &&
      fit.needs.gpus > 0 && !job.overcommit && fit.machines == fit.most_machines) {
    amendments.tasks_per_node = static_cast<int>(fit.needs.tasks);
  }
}

// Whether each node gets the same part of the job, whatever their size.
bool has_one_layout(const JobRequest& job) {
  if (job.max_nodes == 1 || job.tasks == 1) return true;
  return job.tasks == 0 && job.gpus_per_job.count == 0;
}

// Slurm goes on choosing, but never takes more nodes than were quoted.
void bind_nodes(Amendments& amendments, const JobRequest& job, const Fit& fit) {
  const bool needs_no_bound = has_one_layout(job) || (job.overcommit && fit.most_machines == 1);
  if (range_end(job) == 0 && needs_no_bound) return;
  amendments.max_nodes = fit.most_machines;
  amendments.fewest_nodes = range_end(job) == 0;
  if (job.tasks == 0 || fit.machines <= std::max<std::int64_t>(job.min_nodes, 1)) return;
  // On whole nodes Slurm adds up the CPUs, as if a task could have some on each of two.
  if (job.cpus_per_task > 1) amendments.min_nodes = fit.machines;
  // No release lays out --ntasks-per-gpu over a bound range, and the task count says the same.
  if (job.tasks_per_gpu > 0) {
    amendments.min_nodes = fit.machines;
    amendments.drops_tasks_per_gpu = true;
  }
}

// With both --gpus-per-task and an amount of CPUs for each GPU, Slurm 22.05 allocates too many GPUs
// or too few. CPUs for each task say the same.
bool count_cpus_by_task(Amendments& amendments, const JobRequest& job, std::int64_t cpus_per_gpu) {
  if (job.gpus_per_task.count == 0 || cpus_per_gpu == 0 || job.overcommit) return false;
  amendments.cpus_per_task = static_cast<int>(cpus_per_gpu * job.gpus_per_task.count);
  amendments.drops_cpus_per_gpu = true;
  return true;
}

}  // namespace

Holding hold_shared(const Pool& pool, const JobRequest& job, const Fit& fit, bool alone) {
  Holding holding{.most = {.gpus = most_gpus(pool, job, fit.needs)}};
  auto& [most, amendments] = holding;
  most.cpus = std::max(fit.needs.cpus, most.gpus * job.cpus_per_gpu);
  // Slurm 24.11 counts such CPUs for all of a machine's GPUs.
  if (job.gpus_per_socket.count > 0) most.cpus = std::max(most.cpus, pool.gpus * job.cpus_per_gpu);
  count_cpus_by_task(amendments, job, job.cpus_per_gpu);
  if (job.cpus_per_task == 0 && job.cpus_per_gpu == 0 && most.gpus > 0) {
    const bool by_socket = job.gpus_per_socket.count > 0;
    const bool needs_amending = by_socket || job.gpus_per_task.count > 0;
    const bool usual = suits_usual_cpus(pool, job, fit.needs) && (alone || !needs_amending);
    if (usual) most.cpus = most.gpus * usual_cpus_per_gpu(pool);
    if (usual && !by_socket) {
      count_cpus_by_task(amendments, job, usual_cpus_per_gpu(pool));
    } else {
      // This turns the partition's CPUs for each GPU off.
      amendments.cpus_per_task = 1;
      if (usual) amendments.cpus_per_node = static_cast<int>(most.cpus);
      // Slurm then makes up a --mincpus with further tasks, and gives each its GPUs.
      if (!alone && job.cpus_per_node > std::max(fit.needs.tasks, job.tasks_per_node)) {
        most.gpus = std::clamp<std::int64_t>(job.cpus_per_node * job.gpus_per_task.count, most.gpus,
                                             pool.gpus);
      }
    }
  }
  if (job.sharing == JobRequest::Sharing::kNone) most.cpus = pool.cpus;
  most.cpus = cpus_held(pool, job, fit.needs.tasks, most.cpus);

  const auto mb_per_cpu = names_memory(job) ? job.mb_per_cpu : usual_mb_per_cpu(pool);
  most.memory_mb =
      job.all_memory
          ? usable_memory_mb(pool)
          : std::max({job.mb_per_node, cpus_with_memory(pool, job, most.cpus) * mb_per_cpu,
                      most.gpus * job.mb_per_gpu});
  if (!alone) return holding;
  if (range_end(job) > 1 || job.spread) amendments.max_nodes = 1;
  amendments.drops_spread = job.spread;
  keep_together(amendments, pool, job, fit);
  if (has_too_few_cpus_per_gpu(job, fit.needs)) {
    amendments.drops_cpus_per_gpu = true;
    amendments.cpus_per_task = 1;
  }
  // A DefMemPerGPU of the site's would win over the partition's own default.
  if (!names_memory(job)) {
    amendments.memory = Memory::kPerCpu;
    amendments.memory_mb = mb_per_cpu;
  }
  return holding;
}

Refusable<Holding> hold_whole(const Pool& pool, const JobRequest& job, const Fit& fit, bool alone) {
  const auto memory = usable_memory_mb(pool);
  const std::int64_t machines = fit.most_machines;
  Holding holding{
      .most = {fit.most_machines, machines * pool.gpus, machines * pool.cpus, machines * memory}};
  auto& amendments = holding.amendments;
  // Slurm 26.05 spreads a job beyond its range of nodes. The range alone asks for as many.
  amendments.drops_spread = job.spread;
  if (job.spread)
    amendments.max_nodes = alone ? fit.most_machines : static_cast<int>(range_end(job));

  // Slurm multiplies an amount for each CPU or GPU by all that a whole machine has, and refuses
  // the job if that is too much. The machine is the job's own, so it can have all of it instead.
  const bool too_much_memory =
      job.mb_per_cpu > memory / pool.cpus || job.mb_per_gpu > memory / std::max(pool.gpus, 1);
  const bool too_many_cpus =
      !count_cpus_by_task(amendments, job, job.cpus_per_gpu) &&
      (job.cpus_per_gpu > (job.tasks_per_socket > 0 ? 0 : usual_cpus_per_gpu(pool)) ||
       (alone && has_too_few_cpus_per_gpu(job, fit.needs)));
  if (too_many_cpus) amendments.drops_cpus_per_gpu = true;
  if (!alone) {
    if (!too_much_memory && !too_many_cpus) return holding;
    // Slurm rounds CPUs up to whole cores before it multiplies by --mem-per-cpu. The site's nodes
    // may have other cores than the pool's, so no one amount for a node would be right on both.
    const auto held = cpus_held(pool, job, fit.needs.tasks, fit.needs.cpus);
    const bool rounds_memory =
        too_much_memory && job.mb_per_cpu > 0 && cpus_with_memory(pool, job, held) > fit.needs.cpus;
    if (!has_one_layout(job) || rounds_memory) {
      return refuse(Obstacle::kShape,
                    "gives whole machines, so it counts the amounts for each CPU and GPU for all "
                    "that they have; name it alone, or use --mem and --cpus-per-task");
    }
    // Slurm 26.05 gives a node no more CPUs than a job's counted tasks use.
    if (too_many_cpus) {
      (job.tasks > 0 ? amendments.cpus_per_task : amendments.cpus_per_node) =
          static_cast<int>(fit.needs.cpus / std::max<std::int64_t>(job.tasks, 1));
    }
    if (too_much_memory) {
      amendments.memory = Memory::kPerNode;
      amendments.memory_mb = fit.needs.mb;
    }
    return holding;
  }

  bind_nodes(amendments, job, fit);
  keep_together(amendments, pool, job, fit);
  // Unlike the partition's default, this leaves no SLURM_MEM_PER_NODE, with which each step would
  // take all the memory and keep the next one waiting.
  if (too_much_memory || !names_memory(job)) amendments.memory = Memory::kPerNode;
  if ((too_much_memory || too_many_cpus) && fit.machines > 1) {
    // Slurm no longer knows why the job needs this many machines.
    amendments.min_nodes = fit.machines;
    amendments.drops_tasks_per_gpu = job.tasks > 0 && job.tasks_per_gpu > 0;
    if (job.tasks > 0 && job.tasks_per_node == 0 && job.mb_per_cpu > 0 && too_much_memory &&
        !job.overcommit) {
      amendments.tasks_per_node = static_cast<int>(fit.needs.tasks);
    }
  }
  return holding;
}

}  // namespace capacity
