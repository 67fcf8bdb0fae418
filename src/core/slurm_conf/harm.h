#pragma once

#include <string>
#include <vector>

#include "core/slurm_conf/live.h"

namespace capacity {

// Why restarting a cluster with these cloud nodes in place of its present ones would kill jobs or
// strand machines. Empty if it would not. `sets_select_type` says that we make it cons_tres.
std::string harm_of_restart(const LiveSlurm& live, const std::vector<CloudNodes>& nodes,
                            bool sets_select_type);

}  // namespace capacity
