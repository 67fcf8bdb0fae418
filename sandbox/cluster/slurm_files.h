#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sandbox/cluster/setup.h"

namespace capacity::sandbox {

constexpr std::string_view kClusterName = "sandbox";

struct OwnNode {
  std::string name;
  int cpus = 4;
  std::int64_t memory_mb = 8192;
  std::string gpu;
  int gpus = 0;
  bool ordinary = true;  // in the default partition
  std::string address;
  int sockets = 0;  // 0 leaves them to Slurm
  int threads = 1;  // for each core
};

// site-1, site-2, and the nodes that the config's pools list, each with its pool's shape.
// In a twin, also the machines of each cloud pool, under the names of its exclusive nodes.
std::vector<OwnNode> site_nodes(const Setup& setup);

// What a site would have, then what `scapacity slurm-conf` adds, then `more_lines`.
void write_slurm_files(const Setup& setup, const std::string& more_lines);
// The same files for one machine, whose meter has its own spool.
void write_machine_slurm_files(const Setup& setup, const fs::path& folder);

}  // namespace capacity::sandbox
