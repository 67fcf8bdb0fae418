#pragma once

#include <optional>
#include <string>

#include "providers/azure/api.h"

namespace capacity::azure {

// A VM size's entry in the Resource SKUs of a location; null if it has none.
CloudResult<Json> find_sku(Api& api, const std::string& size, const std::string& location);
std::optional<double> capability_of(const Json& sku, const std::string& name);
Result<MachineShape> find_shape(Api& api, const std::string& size, const std::string& location);

}  // namespace capacity::azure
