#pragma once

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Decides where each job with choices should be, and takes it there. A job bids in its other pools
// while its own has no machines in sight, and moves only once a bid has machines that are ready. A
// pending job, at the site or in a full pool, is first sent to a pool for Slurm to allocate it, and
// comes back with its order as a bid if that pool does not deliver. `needs` must have the waiting
// jobs' own, and gets the bids.
void choose_pools(const View& view, const Scope& scope, const Sourcing& sourcing,
                  const Outlook& outlook, Fleet& fleet, Jobs& jobs, Needs& needs, Effects& out);

}  // namespace capacity::reconciling
