#pragma once

#include <string>

#include "reconcile/effects.h"
#include "reconcile/scope.h"

// Whether a pending job may burst, and from when.
namespace capacity::reconciling {

// Follows which of the site's partitions the job lists. Its owner can change them at any time.
void note_site(const View& view, const Listed& listed, Choosing& choosing);
// Adds up the time for which the job has waited only for nodes, and sets `due`.
void count_eligible_time(const View& view, const Listed& listed, Choosing& choosing, Effects& out);
// Why nobody's choice now covers a burst of this job, or why it was given up. Empty if it may.
std::string bar_to_burst(const View& view, const Listed& listed, const Choosing& choosing);

}  // namespace capacity::reconciling
