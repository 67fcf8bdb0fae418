#pragma once

#include <string>

#include "providers/openstack/nova.h"

namespace capacity::openstack {

// GPUs are counted where the flavor's extra specs are visible, and use a PCI alias or vGPUs.
Result<MachineShape> find_shape(Nova& nova, const std::string& flavor_id);

}  // namespace capacity::openstack
