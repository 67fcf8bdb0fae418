#pragma once

#include <vector>

#include "providers/azure/fleet.h"

namespace capacity::azure {

std::vector<Finding> check_source(Api& api, Fleet& fleet, const std::string& cloud);

}  // namespace capacity::azure
