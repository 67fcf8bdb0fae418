#pragma once

#include <vector>

#include "providers/gce/context.h"

namespace capacity::gce {

// The regional quotas that machines of this shape count against. `site` is the template's
// properties, and `shape` its machine type.
std::vector<Finding> check_quota(const Context& context, const std::string& region,
                                 const Json& site, const Json& shape);

}  // namespace capacity::gce
