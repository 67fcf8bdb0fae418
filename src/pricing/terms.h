#pragma once

#include <string>
#include <vector>

#include "capacity/config.h"
#include "pricing/credit.h"

namespace capacity::billing {

// The classes that accounts had when a month was closed. A later change is no correction to it.
struct PastClasses {
  Interval when;
  Classes classes;
};

// What a bill is made under.
struct Terms {
  const Config& config;
  const Zone& zone;
  const std::vector<Credit>& credits;
  Interval period = kAllTime;
  bool daily = false;        // no charge crosses midnight, and each knows its day
  Interval open = kAllTime;  // The rest of the period is closed, and priced only for corrections.
  std::vector<PastClasses> past_classes;
};

}  // namespace capacity::billing
