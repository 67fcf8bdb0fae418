#pragma once

#include <string>

#include "pricing/calendar.h"

namespace capacity::billing {

// From the system's time zone database.
Result<Zone> load_zone(const std::string& name);
// The zone in which sacct would print times here.
Result<Zone> local_zone();

}  // namespace capacity::billing
