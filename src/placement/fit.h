#pragma once

#include "capacity/placement.h"

namespace capacity {

// What a job asks for on the fullest of its machines.
struct Needs {
  std::int64_t tasks = 0;
  std::int64_t gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t mb = 0;
};

// How Slurm would lay a job on static nodes of a pool's shape.
struct Fit {
  int machines = 0;       // the fewest that hold it
  int most_machines = 0;  // Slurm gives a range of nodes, or a job that spreads, as many as it can
  Needs needs;            // when it has the fewest
};

// The job's GPU type, and 1 or 0 as its count: whether it asks for GPUs in any way.
GpuCount gpus_wanted(const JobRequest& job);

// The upper end of the job's range of nodes, or 0. Slurm takes --spread-job for a range that ends
// at a node for each task.
std::int64_t range_end(const JobRequest& job);

// The CPUs that Slurm takes from a machine for a job that uses this many there. It hands out whole
// cores, also to a job that leaves some of their threads idle.
std::int64_t cpus_held(const Pool& pool, const JobRequest& job, std::int64_t tasks,
                       std::int64_t cpus);

// Whether the job uses only some of the threads of each core that it gets.
bool leaves_threads_idle(const Pool& pool, const JobRequest& job);

// How many of the CPUs that a job holds get --mem-per-cpu. Only --threads-per-core leaves any out.
std::int64_t cpus_with_memory(const Pool& pool, const JobRequest& job, std::int64_t held);

// `listed` nodes are named by --nodelist. `alone` says that the job lists none of the site's
// partitions. A refusal continues the sentence "pool NAME ...".
Refusable<Fit> fit_job(const Pool& pool, const JobRequest& job, std::int64_t listed, bool alone);

}  // namespace capacity
