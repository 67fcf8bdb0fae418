#pragma once

#include <string>
#include <vector>

#include "model/fleet.h"

namespace capacity {

struct Succession {
  Config config;
  // What of the file has yet to take effect, in sentences. It changes whenever `config` would.
  std::vector<std::string> pending;
};

// The config to run with once the file has changed. The plugin takes the whole file at once, so the
// broker does too, rates and budgets above all. It keeps from `running` only what it needs to give
// back the machines that it holds: their sources, clouds, pools, warm sets and install_id. It fails
// if a live order's source is in neither.
Result<Succession> succeed(const Config& running, Config file, const Fleet& fleet);

}  // namespace capacity
