#pragma once

#include <iosfwd>

#include "pricing/sacct_row.h"
#include "sbill/site.h"

namespace capacity::billing {

constexpr int kExitIncomplete = 1;
constexpr int kExitUsage = 2;

// Does what the command line says, and gives the exit status.
int run_sbill(const Options& options, Time now, std::ostream& out, std::ostream& errors);

// What was typed, once it is known to make sense.
struct Selection {
  std::optional<Interval> period;
  std::optional<JobRef> job;
  std::optional<Month> month;
  std::optional<Money> amount;
  std::optional<int> withdraw;  // the credit's number
};

Result<> record_credit(Site& site, const Selection& selection, std::ostream& out);
Result<> list_credits(const Site& site, std::ostream& out);
Result<> close_month(Site& site, Month month, std::ostream& out);
Result<> reopen_month(Site& site, Month month, std::ostream& out);
Result<> list_reopenings(const Site& site, std::ostream& out);
Result<> write_statements(Site& site, Month month, std::ostream& out);

}  // namespace capacity::billing
