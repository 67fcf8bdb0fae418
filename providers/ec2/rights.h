#pragma once

#include <vector>

#include "providers/ec2/channel.h"

namespace capacity::ec2 {

// It may wait up to 2 seconds for EC2's rate limit.
CloudResult<std::vector<Right>> ask_rights(const Channel& channel);

}  // namespace capacity::ec2
