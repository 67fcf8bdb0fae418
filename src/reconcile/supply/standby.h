#pragma once

#include <set>
#include <string>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

// Free machines that a pool with idle = "auto" holds for the jobs that it expects.
namespace capacity::reconciling {

// Slurm has allocated one more job in that partition.
void note_demand(const View& view, Sourcing& sourcing, const std::string& partition);
// The lease that lets a job's machines go on to serve others, or 0 if they are not expected to.
Seconds standby_lease(const Sourcing& sourcing, const Pool& pool, const Source& source, Time now);
// Adds a need, after all others, for each pool that wants machines free ahead of its jobs.
void plan_standby(const View& view, const Scope& scope, const Sourcing& sourcing, Needs& needs);

// Both calls take what the other needs have `left` of a pool's free machines, and the needs that
// are `unmet`.
class Standby {
 public:
  using Machines = std::vector<const Machine*>;
  using Unmet = std::vector<const Need*>;

  Standby(const View& view, const Sourcing& sourcing, Fleet& fleet, Effects& out)
      : view_(view), sourcing_(sourcing), fleet_(fleet), out_(out) {}

  // Whether the pool's need for standby should have an order.
  bool lacks_machine(const Pool& pool, const Machines& left, const Unmet& unmet) const;
  // Powers down the warm machines that have idled long enough, and returns the spares that stay.
  std::set<const Machine*> hold(const Pool& pool, const Machines& left, const Unmet& unmet);

 private:
  bool wants_spares(const Pool& pool, const Unmet& unmet) const;
  Machines standing_by(const Pool& pool, const Machines& left, bool with_spares) const;
  Time free_since(const Machine& machine) const;
  Seconds time_held(const Pool& pool, const Machine& machine, int rank) const;

  const View& view_;
  const Sourcing& sourcing_;
  Fleet& fleet_;
  Effects& out_;
};

}  // namespace capacity::reconciling
