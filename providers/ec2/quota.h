#pragma once

#include <optional>

#include "providers/ec2/channel.h"

namespace capacity::ec2 {

// The vCPU quota that the source's instances count against. None if no quota that we know applies.
std::optional<Finding> check_quota(const Channel& channel, const Pool& pool, const Recipe& recipe,
                                   int vcpus);

}  // namespace capacity::ec2
