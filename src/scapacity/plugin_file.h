#pragma once

#include <cstdint>
#include <filesystem>

#include "capacity/result.h"

namespace capacity::cli {

// The Slurm release that a plugin was built for, as its `plugin_version` has it. The file is only
// read, since loading it needs symbols that only Slurm's daemons have.
Result<std::uint32_t> plugin_version(const std::filesystem::path& plugin);

}  // namespace capacity::cli
