#pragma once

#include <string>
#include <vector>

#include "slurm_conf/live.h"

namespace capacity {

// Why restarting a cluster with these cloud nodes in place of its present ones would kill jobs or
// strand machines. Empty if it would not. `sets_select_type` says that we make it cons_tres.
std::string harm_of_restart(const LiveSlurm& live, const std::vector<CloudNodes>& nodes,
                            bool sets_select_type);

// The same for a cluster that is about to go configless, whose images may be from release 0.1.
// Their SPANK plugin cannot give srun the addresses that slurmctld forgets before 23.11.
std::string harm_to_first_images(const LiveSlurm& live);

// Why losing these partitions would end a job; empty if it would not. `jobs` has a line "ID
// PARTITION,..." for each job that has not ended.
std::string harm_of_losing(const std::vector<std::string>& partitions, std::string_view jobs);

}  // namespace capacity
