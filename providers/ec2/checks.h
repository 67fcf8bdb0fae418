#pragma once

#include <vector>

#include "providers/ec2/channel.h"

namespace capacity::ec2 {

// It may wait a few seconds for EC2's rate limit. It leaves missing rights to ask_rights().
std::vector<Finding> check_source(const Channel& channel, const Pool& pool);

}  // namespace capacity::ec2
