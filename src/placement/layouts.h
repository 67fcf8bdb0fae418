#pragma once

#include <vector>

#include "placement/terms.h"

// A job is amended once, at submission, and Slurm lets only some of that be changed later. These
// find a request that the broker can fit to each of the job's pools.
namespace capacity {

// Whether a job that was amended for `first` can be given what it needs for `other`.
bool can_change_layout(const Submission& submission, const Terms& first, const Terms& other);

struct Layouts {
  Amendments first;  // What job_submit changes.
  std::vector<Layout> each;
};
Layouts lay_out(const Submission& submission, const std::vector<Terms>& terms);

}  // namespace capacity
