#pragma once

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Decides which waiting jobs may have machines and start, and adds their needs, the highest
// priority first. It holds, requeues or ends the others, and vets pending jobs too. The only
// machines that it changes are those that an exclusive job takes over from the one before it.
void admit_jobs(const View& view, const Scope& scope, const Sourcing& sourcing, const Nodes& nodes,
                Fleet& fleet, Jobs& jobs, Needs& needs, Effects& out);

}  // namespace capacity::reconciling
