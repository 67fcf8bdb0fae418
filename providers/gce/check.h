#pragma once

#include <vector>

#include "providers/gce/context.h"

namespace capacity::gce {

std::vector<Finding> check_source(const Context& context);

}  // namespace capacity::gce
