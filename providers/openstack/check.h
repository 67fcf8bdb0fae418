#pragma once

#include <string>
#include <vector>

#include "providers/openstack/nova.h"

namespace capacity::openstack {

std::vector<Finding> check_listed(Nova& nova, const Source& source,
                                  const std::vector<std::string>& taken);
std::vector<Finding> check_created(Nova& nova, const Pool& pool, const Source& source);

}  // namespace capacity::openstack
