#pragma once

#include <string>
#include <vector>

#include "providers/azure/fleet.h"

namespace capacity::azure {

// What our identity may do on one scope: an entry for each of its roles that reaches there.
struct Permissions {
  std::vector<Json> roles;  // empty if Azure will not say

  bool allow(const std::string& action) const;
};

CloudResult<Permissions> permissions_on(Api& api, const std::string& scope);
// As Provider::rights().
CloudResult<std::vector<Right>> rights_of(Api& api, Fleet& fleet);

}  // namespace capacity::azure
