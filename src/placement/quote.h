#pragma once

#include <span>
#include <string>

#include "placement/terms.h"

// What a user is told about the terms of a job.
namespace capacity {

// "1 x a100 (8 GPUs), exclusive, via flex; at most $240.00", and the same for each further pool.
std::string quote_line(const Submission& submission, std::span<const Terms> pools);
// Empty unless srun or salloc may leave machines behind at the user's cost.
std::string caution_line(const JobRequest& job, const Terms& terms);

}  // namespace capacity
