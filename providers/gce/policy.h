#pragma once

#include <vector>

#include "capacity/provider.h"

namespace capacity::gce {

// A custom role with just what these kinds of source need.
Policy policy_for(const CloudContext& cloud, const std::vector<Source>& sources);

}  // namespace capacity::gce
