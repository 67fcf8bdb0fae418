#pragma once

#include <vector>

#include "capacity/cloud_kind.h"

namespace capacity {

// Every registered cloud, for parse_config. It links no network library.
const std::vector<CloudKind>& cloud_kinds();

}  // namespace capacity
