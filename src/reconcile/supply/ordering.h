#pragma once

#include <vector>

#include "reconcile/supply/overtaking.h"

namespace capacity::reconciling {

// Orders machines for the `unmet` needs, falling back from source to source, as far as the pools'
// limits and the budgets allow. A budget that has too little left holds jobs.
void place_orders(const View& view, const Scope& scope, const Needs& needs,
                  const std::vector<const Need*>& unmet, const Queues& queues, State& state,
                  Effects& out);

}  // namespace capacity::reconciling
