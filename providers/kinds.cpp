#include "providers/kinds.h"

namespace capacity {

#define CAPACITY_CLOUD(name) CloudKind name##_kind();
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD

const std::vector<CloudKind>& cloud_kinds() {
  static const std::vector<CloudKind> kinds = {
#define CAPACITY_CLOUD(name) name##_kind(),
#include "registered_clouds.inc"
#undef CAPACITY_CLOUD
  };
  return kinds;
}

}  // namespace capacity
