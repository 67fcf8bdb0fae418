#pragma once

#include "reconcile/effects.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Warns those who hold idle GPUs, and cancels their jobs if the site asks for that. It also retires
// a machine whose GPU has reported a hardware fault.
void watch_usage(const View& view, const Scope& scope, Fleet& fleet, Jobs& jobs, Effects& out);

}  // namespace capacity::reconciling
