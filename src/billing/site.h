#pragma once

#include <string>

#include "billing/options.h"
#include "capacity/config.h"
#include "core/billing/calendar.h"
#include "core/billing/names.h"
#include "core/billing/problems.h"

namespace capacity::billing {

// From the system's time zone database.
Result<Zone> load_zone(const std::string& name);
// The zone in which sacct would print times here.
Result<Zone> local_zone();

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
