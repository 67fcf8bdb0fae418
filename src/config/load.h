#pragma once

#include <filesystem>

#include "capacity/config.h"
#include "system/files.h"

namespace capacity {

// Reads and checks a config file against every registered cloud.
Result<Config> load_config(const std::filesystem::path& path = config_path());

}  // namespace capacity
