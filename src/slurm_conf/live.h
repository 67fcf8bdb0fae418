#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slurm_conf/slurm_conf.h"

// A running cluster as scontrol shows it, and how it differs from what a config implies.
namespace capacity {

// A program of ours that takes the place of one that the site may have, and runs that too.
struct Hook {
  const char* key;
  const char* program;
  const char* previous_key;
  std::string SlurmConfig::*previous;
  const char* passed_on;
};
inline constexpr std::array kHooks{
    Hook{"PrologSlurmctld", "capacity-gate", "previous_prolog", &SlurmConfig::previous_prolog,
         "every job outside our cloud partitions"},
    Hook{"ResumeProgram", "capacity-resume", "previous_resume", &SlurmConfig::previous_resume,
         "your own nodes"},
    Hook{"SuspendProgram", "capacity-suspend", "previous_suspend", &SlurmConfig::previous_suspend,
         "your own nodes"}};

struct LiveSlurm {
  std::map<std::string, std::string> settings;
  std::vector<ConfLine> partitions;
  std::vector<ConfLine> nodes;
  std::string gres_conf;
  bool gres_conf_is_newer = false;  // than slurmctld's start
  bool has_gate_link = false;       // capacity-gate lies beside slurm.conf
  bool has_our_options = false;     // its sbatch loads our SPANK plugin

  // Empty if it is not set.
  std::string setting(const std::string& key) const;
};

// From `scontrol show config`.
std::map<std::string, std::string> parse_live_settings(std::string_view text);
// From `scontrol --oneliner show`, one for each line that starts with `first_key`.
std::vector<ConfLine> parse_live_records(std::string_view text, std::string_view first_key);

struct SlurmChange {
  std::string file;
  std::string now;     // the line in force; empty if there is none
  std::string wanted;  // empty if that line is only to go
  std::string why;
  bool required = true;  // else cloud jobs work without it, but less well
};

// Whether a node that scontrol shows has the CPUs, memory and GPUs of these.
bool has_shape_of(const ConfLine& now, const CloudNodes& wanted);

// Merges the site's own values into `conf`, and returns which settings are not yet so.
std::vector<SlurmChange> merge_settings(SlurmConf& conf, const Config& config,
                                        const LiveSlurm& live);
// The same, and compares nodes, partitions and the other files too. It is in the order to do it.
std::vector<SlurmChange> fit_to_live(SlurmConf& conf, const Config& config, const LiveSlurm& live);

}  // namespace capacity
