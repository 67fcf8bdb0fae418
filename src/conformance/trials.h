#pragma once

#include "conformance/driver.h"
#include "conformance/terms.h"

namespace capacity::conformance {

// The trials that order machines. It stops at the first after which the rest cannot be tried, and
// leaves what it then holds to its caller. The run's time counts from `began`.
void run_trials(const Request& request, const Terms& terms, const Host& host, Time began,
                Driver& driver, Report& report);

}  // namespace capacity::conformance
