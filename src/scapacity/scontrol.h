#pragma once

#include <filesystem>
#include <vector>

#include "slurm_conf/live.h"

// scapacity asks Slurm through its commands, and so works with whichever release a host has.
namespace capacity::cli {

// Runs scontrol, or the command of that name beside it, and returns its output.
Result<std::string> run_slurm(const Config& config, const std::string& program, Command arguments);

// Unlike sinfo, this also lists a node that is in no partition yet.
Result<std::vector<ConfLine>> show_nodes(const Config& config);
std::vector<SiteNode> as_site_nodes(const std::vector<ConfLine>& nodes);

Result<LiveSlurm> read_live_slurm(const Config& config);

// Slurm's record of one user, or of all. Slurm may hide others from the caller.
std::vector<ConfLine> show_users(const Config& config, const std::string& name = "");
// What sacctmgr must be told to make the broker's user an administrator; empty if it is one.
Command command_for_rights(const Config& config, const LiveSlurm& live);

std::filesystem::path slurm_conf_path();
// None if there is no such file.
Result<std::optional<std::string>> read_if_there(const std::filesystem::path& path);

// Where this installation's programs and plugins lie. `live` may be null.
SlurmSite this_site(const LiveSlurm* live);

}  // namespace capacity::cli
