#pragma once

#include <vector>

#include "pricing/sacct_row.h"

// When a job changes size, or carries on without a lost node, Slurm ends its row as RESIZING and
// opens another whose Submit is that moment. The new row's Start is either that moment too or the
// whole run's, by the release and by how the job was resized.
namespace capacity::billing {

// Whether two rows with one Start are two sizes of a run, and so not copies of each other.
bool are_two_sizes(const SacctRow& a, const SacctRow& b);

// Makes each size of a run begin where the last ended, and gives all of them the run's final state.
// `runs` are one job's, each once.
void join_sizes(std::vector<SacctRow>& runs, Problems& problems);

}  // namespace capacity::billing
