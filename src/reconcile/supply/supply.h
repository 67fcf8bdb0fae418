#pragma once

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Gives the machines that we hold to the needs that they fit, releases the rest, and orders for the
// needs that are left. Each need's search then says why it still waits.
void supply_needs(const View& view, const Scope& scope, const Needs& needs, State& state,
                  Effects& out);

}  // namespace capacity::reconciling
