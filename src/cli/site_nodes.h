#pragma once

#include <vector>

#include "capacity/slurm_conf.h"

namespace capacity::cli {

// Every node that a running Slurm knows, once each.
Result<std::vector<SiteNode>> ask_slurm_for_nodes();

}  // namespace capacity::cli
