#include "providers/clouds.h"

#include <map>

namespace capacity {

#define CAPACITY_CLOUD(name) std::unique_ptr<Cloud> make_##name##_cloud(const CloudContext&);
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD

std::unique_ptr<Cloud> make_cloud(const CloudContext& context) {
  static const std::map<std::string, std::unique_ptr<Cloud> (*)(const CloudContext&)> makers = {
#define CAPACITY_CLOUD(name) {#name, make_##name##_cloud},
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD
  };
  return makers.at(context.config.kind)(context);
}

}  // namespace capacity
