#pragma once

#include <filesystem>

#include "capacity/config.h"
#include "system/files.h"

namespace capacity {

// Reads and checks a config file against every registered cloud.
Result<Config> load_config(const std::filesystem::path& path = config_path());
// Reads only its [broker] and [slurm] tables. The broker runs on while the rest of the file has an
// error, and these are enough to reach it.
Result<Config> load_contacts(const std::filesystem::path& path = config_path());

}  // namespace capacity
