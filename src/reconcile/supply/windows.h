#pragma once

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// Keeps node names free for each window's team, takes back others' jobs that only wait on those
// names, and adds a need for the machines that an active window lacks.
void plan_windows(const View& view, const Scope& scope, const Fleet& fleet,
                  const Sourcing& sourcing, Jobs& jobs, Needs& needs, Effects& out);
// What marks a machine as held for that window.
Earmark earmark_for(const Window& window);

}  // namespace capacity::reconciling
