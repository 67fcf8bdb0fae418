#pragma once

#include <string>

#include "capacity/placement.h"
#include "job_submit/slurm_abi.h"

// Translates between Slurm's job description and the core's types.
namespace capacity {

// The request points into `job`.
Refusable<JobRequest> read_request(const job_desc_msg_t& job, Time now);
void apply_placement(const Placement& placement, job_desc_msg_t& job);
// The client writes the SPANK environment, so what is there under our names is not ours.
void remove_our_variables(job_desc_msg_t& job);
// Scripts and tools know Slurm's own errors.
int error_code_of(const JobRefusal& refusal);
// Adds a line to anything that an earlier plugin had to say.
void tell_user(char** message, const std::string& line);

}  // namespace capacity
