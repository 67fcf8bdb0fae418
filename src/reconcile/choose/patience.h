#pragma once

#include "reconcile/view.h"

namespace capacity::reconciling {

// When a pending job that is eligible now may burst, if it stays eligible. It has been so for
// `waited` in all. A time that is not after view.now means at once.
Time time_to_burst(const View& view, const Job& job, const Tag& tag, Seconds waited);

}  // namespace capacity::reconciling
