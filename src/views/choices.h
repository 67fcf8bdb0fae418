#pragma once

#include <string>

#include "model/cluster.h"
#include "model/state.h"

namespace capacity {

// The lines of `why` for a job that has yet to start, and may change pools or burst. Each begins
// with a newline.
std::string describe_choices(const Config& config, const State& state, const Job& job, Time now);

}  // namespace capacity
