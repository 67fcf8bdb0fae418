#pragma once

#include "reconcile/effects.h"

namespace capacity::reconciling {

// Takes one round of a provider into the ledger: grants, refusals, losses, strays and the source's
// health. A loss or a failed boot also reaches the jobs and nodes that it concerns.
void absorb(const View& view, const CloudReport& report, State& state, Effects& out);

}  // namespace capacity::reconciling
