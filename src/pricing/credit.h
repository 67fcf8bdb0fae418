#pragma once

#include <optional>
#include <string>

#include "capacity/money.h"
#include "pricing/sacct_row.h"

namespace capacity::billing {

// A refund. With no amount, the time that it covers becomes the site's.
struct Credit {
  JobRef job;        // none for an outage
  std::string pool;  // of an outage; empty for all
  // An amount is dated, and belongs to the run of `job` that held its resources then. So the record
  // needs no account or user, and shows on the bill only of those who can see the job.
  Interval when;
  std::optional<Money> amount;
  std::string reason;
  Time recorded;
  std::string recorded_by;
};

}  // namespace capacity::billing
