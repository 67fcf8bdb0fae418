#pragma once

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

// Writes into Slurm's own records what the earlier stages have collected.
namespace capacity::reconciling {

// Makes our reservations those in `out.reservations`. It touches no one else's.
void sync_reservations(const View& view, const Scope& scope, Effects& out);
// Gives each job its note from `out.notes`, or else the reason why its need waits, or else none.
void write_notes(const Scope& scope, const Needs& needs, const Sourcing& sourcing, Effects& out);

}  // namespace capacity::reconciling
