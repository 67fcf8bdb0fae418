#pragma once

#include <vector>

#include "core/slurm_conf/live.h"

// scapacity asks Slurm through its commands, and so works with whichever release a host has.
namespace capacity::cli {

// Runs scontrol, or the command of that name beside it, and returns its output.
Result<std::string> run_slurm(const Config& config, const std::string& program, Command arguments);

// Unlike sinfo, this also lists a node that is in no partition yet.
Result<std::vector<ConfLine>> show_nodes(const Config& config);
std::vector<SiteNode> as_site_nodes(const std::vector<ConfLine>& nodes);

Result<LiveSlurm> read_live_slurm(const Config& config);

// Where this installation's programs and plugins lie. `live` may be null.
SlurmSite this_site(const LiveSlurm* live);

}  // namespace capacity::cli
