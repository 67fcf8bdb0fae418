#pragma once

#include <memory>

#include "capacity/provider.h"

namespace capacity {

// The context's kind must be one of cloud_kinds(), as it is in any parsed config.
std::unique_ptr<Cloud> make_cloud(const CloudContext& context);
// The grant for every source in [cloud.NAME]. It does no I/O.
Result<Policy> policy_of(const Config& config, const std::string& name);

}  // namespace capacity
