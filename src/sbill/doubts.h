#pragma once

#include <string>
#include <vector>

#include "pricing/pricer.h"
#include "sbill/site.h"

// Puts into words what is doubtful about a bill, or missing from it.
namespace capacity::billing {

// `when` is the part of it that is in an open month.
void report_mismatch(Site& site, const Mismatch& mismatch, Interval when);
// They are errors, unless the month is closed by force.
void report_wrong_credits(Site& site, const std::vector<std::string>& sentences);
void warn_of_billed_waits(Site& site);
void warn_of_no_gpus(Site& site);
void warn_of_fresh_prices(Site& site);
void warn_of_new_rates(Site& site, const LineSums& corrections);
// Of those that the accounts file lacks, or whose class it seems to misspell.
void warn_of_accounts(Site& site, const std::vector<Name>& accounts);

}  // namespace capacity::billing
