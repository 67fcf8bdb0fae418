#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Slurm numbers a node's GPUs by their device files, and NVML by their place on the bus.
namespace capacity::node {

// For each of Slurm's indexes on this node, NVML's. `minors` has the N of /dev/nvidiaN for each of
// NVML's. A GPU that Slurm has and NVML lacks is -1.
std::vector<int> slurm_gpu_order(std::string_view gres_conf, const std::string& node,
                                 const std::vector<std::optional<int>>& minors);

// The gres.conf that this host's slurmd reads; empty if there is none.
std::string read_gres_conf();

}  // namespace capacity::node
