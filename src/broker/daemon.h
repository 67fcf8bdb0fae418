#pragma once

#include <filesystem>

#include "capacity/result.h"

namespace capacity {

// Runs the broker on this host, with the real Slurm and clouds, until SIGTERM or SIGINT.
Result<> run_daemon(const std::filesystem::path& config_file);

}  // namespace capacity
