#pragma once

#include "reconcile/effects.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// With the ledger lost, a node's address is what still ties a machine to a running job. A stray
// that has such a machine serves until its jobs end, and any other is withdrawn. It needs a sweep.
void adopt_strays(const View& view, const Scope& scope, Fleet& fleet, Sourcing& sourcing,
                  Effects& out);

// A slurmctld that has lost its latest state waits for a node again, and the slurmd that it had may
// register before its machine has been told to leave. That machine serves until its jobs end.
void adopt_if_registered(const View& view, const Machine& machine, Fleet& fleet);

}  // namespace capacity::reconciling
