#pragma once

#include <vector>

#include "reconcile/effects.h"
#include "reconcile/need.h"

namespace capacity::reconciling {

// Asks Slurm for every safeguard that the need's nodes lack. Once it shows them all in place, and
// if the need `may_start`, the machines get their node names together.
void join_nodes(const View& view, const Nodes& nodes, const Need& need,
                const std::vector<const Machine*>& machines, bool may_start, Fleet& fleet,
                Sourcing& sourcing, Effects& out);

}  // namespace capacity::reconciling
