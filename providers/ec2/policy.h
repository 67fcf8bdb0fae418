#pragma once

#include <vector>

#include "capacity/provider.h"

namespace capacity::ec2 {

Policy iam_policy(const CloudContext& cloud, const std::vector<Source>& sources);

}  // namespace capacity::ec2
