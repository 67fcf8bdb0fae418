#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "slurm_conf/conf_tree.h"
#include "slurm_conf/slurm_conf.h"

// What `scapacity setup` does to a site's files. Each plan starts from the files as they would be
// without us, so it can be repeated, and takes over lines that were added by hand.
namespace capacity {

struct SiteFiles {
  std::filesystem::path slurm_conf;
  std::filesystem::path config;  // capacity.toml
  ReadFile read;
};

struct FileChange {
  std::filesystem::path path;
  std::optional<std::string> before;  // none for a file that does not exist
  std::optional<std::string> after;
};

struct SetupPlan {
  // In an order after each step of which Slurm could start.
  std::vector<FileChange> changes;
  std::vector<std::string> notes;            // what is left to the admin
  std::vector<CloudNodes> nodes;             // those that Slurm will have
  std::vector<std::string> lost_partitions;  // ours, that it will no longer have
  std::vector<std::string> harms;            // reasons to go on only when forced to
  bool links_gate = false;                   // a link to capacity-gate belongs beside slurm.conf
};

Result<SetupPlan> plan_setup(const Config& config, const SlurmSite& site, const SiteFiles& files);
Result<SetupPlan> plan_undo(const Config& config, const SiteFiles& files);

// Its lines that go, after "- ", and that come, after "+ ".
std::vector<std::string> changed_lines(const FileChange& change);

}  // namespace capacity
