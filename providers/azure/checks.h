#pragma once

#include <vector>

#include "providers/azure/fleet.h"

namespace capacity::azure {

// A right that is missing is left to rights_of().
std::vector<Finding> check_source(Api& api, Fleet& fleet, const Pool& pool);

}  // namespace capacity::azure
