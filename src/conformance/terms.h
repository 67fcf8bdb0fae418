#pragma once

#include <string>
#include <vector>

#include "conformance/conformance.h"

namespace capacity::conformance {

// What is left for releasing once the trials' time is up.
constexpr Seconds kTimeToRelease = 15min;

// What a run may order, and what that can cost.
struct Terms {
  std::string zone;
  int main_order = 0;  // its machines; every other order has one
  int machines = 0;    // over all orders
  Seconds lease{};     // of each; it covers the whole run
  Money most;
};

// Fails for a source that cannot be tried safely, or not within the request's cost.
Result<Terms> terms_for(const Request& request);
Result<> can_be_told_apart(const Source& source);
// What the admin reads before agreeing.
std::vector<std::string> state_terms(const Request& request, const Terms& terms);
std::string clean_command(const Source& source);

}  // namespace capacity::conformance
