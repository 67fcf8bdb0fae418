#pragma once

#include "capacity/placement.h"
#include "capacity/price.h"

namespace capacity {

// How a job lies on a pool's machines.
struct Fit {
  int machines = 0;       // the fewest that hold it
  int most_machines = 0;  // Slurm gives a range of nodes as many as it can
  Allocation shared;      // the most that it holds of a machine that it shares
  bool needs_part = false;
};

// The job's GPU type, and 1 or 0 as its count: whether it asks for GPUs in any way.
GpuCount gpus_wanted(const JobRequest& job);

// A refusal continues the sentence "pool NAME ...".
Result<Fit> fit_job(const Pool& pool, const JobRequest& job);

}  // namespace capacity
