#pragma once

#include <string>

#include "accounts/accounts.h"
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
  // A month as people name it: "2027-01", "last" or "this".
  Result<Month> read_month(std::string_view text) const;
  Month this_month() const { return month_of(zone.day_of(now)); }
  // Whether an export may have been cut at that moment, which is a midnight to somebody.
  bool may_be_cut_at(Time time) const;

  const Options options;
  const Time now;
  Config config;
  Zone input_zone;
  Zone zone;                  // of the bill's days and months
  Result<Accounts> accounts;  // Most reports can do without, and not every user may read the file.
  Names names;
  Problems problems;
};

// Of the user who runs sbill, for the record.
std::string own_name();

}  // namespace capacity::billing
