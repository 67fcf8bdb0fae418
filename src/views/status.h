#pragma once

#include <vector>

#include "model/cluster.h"
#include "model/state.h"

namespace capacity {

// What `scapacity status` shows of the ledger, less the jobs and users that the viewer may not see.
Status status_of(const Config& config, const State& state, const std::vector<Window>& windows,
                 const Viewer& viewer, Time now);

}  // namespace capacity
