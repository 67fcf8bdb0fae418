#pragma once

#include "reconcile/pass.h"

// Free machines that a pool with idle = "auto" holds for the jobs that it expects.
namespace capacity::reconciling {

Purpose standby_purpose(const Pool& pool);
inline bool is_standby(const Need& need) { return need.nodes.empty() && need.window == nullptr; }

// Slurm has allocated one more job in that partition.
void note_demand(Pass& pass, const std::string& partition);
// The lease that lets a job's machines go on to serve others, or 0 if they are not expected to.
Seconds standby_lease(const Pass& pass, const Pool& pool, const Source& source);

// A job has come after all for a machine that we had given up as idle.
void keep_in_service(Machine& machine);

// Adds a need, after all others, for each pool that wants machines free ahead of its jobs.
void plan_standby(Pass& pass);
// These two see what the other needs have left of `free`, and which of those needs are `unmet`.
bool lacks_standby(Pass& pass, const Need& need, const std::vector<Machine*>& free,
                   const std::vector<const Need*>& unmet);
// Powers down the warm machines that have idled long enough, and returns the spares that stay.
std::set<const Machine*> hold_standby(Pass& pass, const std::vector<Machine*>& free,
                                      const std::vector<const Need*>& unmet);

}  // namespace capacity::reconciling
