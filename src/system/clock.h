#pragma once

#include "capacity/time.h"

namespace capacity {

inline Time wall_clock() { return std::chrono::floor<Seconds>(std::chrono::system_clock::now()); }

}  // namespace capacity
