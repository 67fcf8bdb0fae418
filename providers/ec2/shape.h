#pragma once

#include <string>

#include "providers/ec2/api.h"

namespace capacity::ec2 {

CloudResult<MachineShape> find_shape(Api& api, const std::string& instance_type);

}  // namespace capacity::ec2
