#pragma once

#include <string>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

// The time limits that the broker chooses: each slice's, and that of a job with --time-min.
namespace capacity::reconciling {

// Machines that are got ahead of a job wait for it to be requeued. With this much extra lease they
// still have room for all its work.
constexpr Seconds kTimeToArrive = 2min;

// The longest limit that a new machine of the source can serve in that partition.
Seconds longest_served(const Partition& partition, const Source& source);

// The longest limit that the job's next run can get from that source.
Seconds longest_run(const Listed& listed, const Source& source);

// Says how long the machines for a job's next run should last, and how long they must.
void size_need(const Listed& listed, const std::vector<std::string>& sources, Time now, Need& need);

// Gives a waiting job the longest limit that fits the machines that it has, or has claimed.
// Returns whether its limit is right as it is.
bool fit_to_lease(const View& view, const Fleet& fleet, const Listed& listed,
                  const Purpose& purpose, Effects& out);

// Gives a requeued resumable job a limit with which Slurm can allocate it again.
void reset_pending_limit(const Listed& listed, const std::vector<std::string>& sources,
                         Effects& out);

}  // namespace capacity::reconciling
