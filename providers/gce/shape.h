#pragma once

#include <string>

#include "providers/gce/api.h"

namespace capacity::gce {

// From a machineTypes resource. GPUs that a template attaches, as on N1, are not part of it.
MachineShape shape_of(const Json& machine_type);
Result<MachineShape> find_shape(Api& api, const std::string& machine_type, const std::string& zone);

}  // namespace capacity::gce
