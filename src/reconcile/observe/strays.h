#pragma once

#include "reconcile/effects.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// With the ledger lost, a node's address is what still ties a machine to a running job. A stray
// that has such a machine serves until its jobs end, and any other is withdrawn. It needs a sweep.
void adopt_strays(const View& view, const Scope& scope, Fleet& fleet, Sourcing& sourcing,
                  Effects& out);

}  // namespace capacity::reconciling
