#pragma once

#include <set>

#include "pricing/pricer.h"
#include "sacct/sacct.h"
#include "sbill/site.h"

// Where a bill's facts come from.
namespace capacity::billing {

// The files named with --input.
Result<> read_files(Site& site, const Needs& needs, const RowSink& sink);
// This cluster's runs that overlap the period.
Result<> ask_sacct(Site& site, Interval period, const RowSink& sink);
// All runs of these jobs.
Result<> ask_sacct(Site& site, const std::set<JobRef>& jobs, const RowSink& sink);

bool uses_broker(const Site& site);
// What is wrong with the broker is reported, and shows in the ledger's state.
CloudBooks ask_broker(Site& site, Interval period);

}  // namespace capacity::billing
