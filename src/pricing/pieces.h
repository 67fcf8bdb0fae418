#pragma once

#include <span>
#include <vector>

#include "pricing/machines.h"

namespace capacity::billing {

// Matches one job's rows with the broker's records of its runs, and replaces `pieces` with the
// result. Most rows are one piece each. A resized job's rows have other Submit times than its runs
// and can span or leave out whole runs, so they are matched by time, and the books fill their gaps.
void cut_into_pieces(std::span<const SacctRow> rows, const Machines& machines,
                     std::vector<Piece>& pieces);

}  // namespace capacity::billing
