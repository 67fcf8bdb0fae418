#include "capacity/provider.h"

namespace capacity {

std::unique_ptr<Cloud> make_gce_cloud(const CloudContext& /*context*/) { return nullptr; }

}  // namespace capacity
