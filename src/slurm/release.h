#pragma once

#include <cstdint>

// The Slurm that this build is for. Asking here, and not Slurm's headers, spares a large program
// from being compiled again for each release.
namespace capacity {

// 2205 for any 22.05.
int slurm_release();
// What slurmctld demands as a plugin's `plugin_version`.
std::uint32_t slurm_version_number();

}  // namespace capacity
