#pragma once

#include <vector>

#include "pricing/archive.h"
#include "sbill/site.h"

// A closed month keeps the rows of sacct that it was billed from, and they join the input whenever
// it is checked for changes. So no correction depends on which exports are at hand.
namespace capacity::billing {

// Takes out of one job's rows those that a newer row of the same run replaces.
void drop_replaced(std::vector<SacctRow>& rows, Site& site);

// Adds what a month must keep of one job's rows: all of them if the job ran in it, or if the input
// has news of what it did in an earlier month.
void keep_rows(std::vector<SacctRow> rows, Interval month, Interval checked, const Site& site,
               std::vector<SacctRow>& kept);

// Adds the input's news among these rows, and what it replaces, to a closed month's rows.
Result<> add_kept_rows(Site& site, const Archive& archive, Month month,
                       const std::vector<SacctRow>& rows);

}  // namespace capacity::billing
