#pragma once

#include <vector>

#include "pricing/archive.h"
#include "sbill/commands.h"

// Each of these fills in whom and what time a new credit is for, or refuses it.
namespace capacity::billing {

Result<> aim_at_outage(Site& site, const Archive& archive, Interval period, Credit& credit);
// Time on which sacct and the broker's books disagree has no charge to refund, and is written off.
Result<> aim_at_mismatch(Site& site, JobRef job, Interval period, Credit& credit);
// With no amount, all of its charge is refunded. `rows` gets the job's rows.
Result<> aim_at_job(Site& site, JobRef job, const Selection& selection, Credit& credit,
                    std::vector<SacctRow>& rows);
// An amount for an account goes on the next statement, unless its month is named.
Result<> aim_at_account(Site& site, const std::vector<Month>& closed, const Selection& selection,
                        Credit& credit);

}  // namespace capacity::billing
