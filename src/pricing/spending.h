#pragma once

#include <vector>

#include "model/jobs.h"
#include "model/spending.h"
#include "pricing/slicer.h"

// Prices the ledger with sbill's own code, so that budgets and bills agree.
namespace capacity {

// Up to the end of the terms' period, which is the present.
Cost tally_spending(const billing::Terms& terms, const std::vector<Run>& runs,
                    std::vector<Stint> stints, const std::string& cluster);

// What an hour of a run on the site's own nodes is charged, from its start on.
Money site_run_per_hour(const Config& config, Run run, Time start, const std::string& cluster);

}  // namespace capacity
