#pragma once

#include <string>

#include "capacity/config.h"
#include "pricing/calendar.h"
#include "pricing/names.h"
#include "pricing/problems.h"
#include "sbill/options.h"

namespace capacity::billing {

// What every command works with.
struct Site {
  Site(Options given, Time time)
      : options(std::move(given)), now(time), problems(options.verbose) {}

  // Reads the config, if there is one, and the time zones.
  Result<> load();

  const Options options;
  const Time now;
  Config config;
  Zone input_zone;
  Zone zone;  // of the bill's days and months
  Names names;
  Problems problems;
};

}  // namespace capacity::billing
