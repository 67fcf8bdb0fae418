#pragma once

#include "capacity/price.h"
#include "placement/fit.h"

namespace capacity {

// The most that Slurm gives a job in one of a pool's partitions, once its request is so amended.
struct Holding {
  Allocation most;
  Amendments amendments;
};

// `alone` says that the job has none of the site's partitions in its list. If it has, it is amended
// only in ways that leave them able to run it.
Holding hold_shared(const Pool& pool, const JobRequest& job, const Fit& fit, bool alone);
// A refusal continues the sentence "pool NAME ...".
Refusable<Holding> hold_whole(const Pool& pool, const JobRequest& job, const Fit& fit, bool alone);

}  // namespace capacity
