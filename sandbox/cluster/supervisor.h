#pragma once

#include <string>

#include "sandbox/cluster/setup.h"

namespace capacity::sandbox {

// Leaves a supervisor process behind, which hosts the stand-in clouds and owns every other process.
// Returns the text to print once jobs can be submitted. After a failure nothing is left running.
Result<std::string> bring_up(const UpOptions& options);

}  // namespace capacity::sandbox
