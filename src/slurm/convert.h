#pragma once

#include <slurm/slurm.h>
#include <string>
#include <vector>

#include "model/cluster.h"

// From libslurm's structs to the core's.
namespace capacity {

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }
// How many GPUs Slurm has given the job, of all types together.
int gpus_allocated(const slurm_job_info_t& job);

// It leaves the name of the user to the caller, since finding that can be slow.
Job convert_job(const slurm_job_info_t& info);
Node convert_node(const node_info_t& info);
Reservation convert_reservation(const reserve_info_t& info);

}  // namespace capacity
