#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"

// The lines of slurm.conf, gres.conf and plugstack.conf that a config implies.
namespace capacity {

// One of the site's own nodes, as Slurm or the node itself reports it.
struct SiteNode {
  std::string name;
  int cpus = 0;
  int gpus = 0;
};

// "mpi" if the node has the CPU count of the config's MPI pool, else "gpu" or "cpu".
std::string_view classify_node(const Config& config, const SiteNode& node);

// The item of SlurmctldParameters with which slurmctld hands out its files.
constexpr std::string_view kConfigless = "enable_configless";

struct SlurmSite {
  std::string program_dir;       // has capacity-gate, capacity-resume and capacity-suspend
  std::string plugin_dir;        // has job_submit_capacity.so and spank_capacity.so
  std::string slurm_plugin_dir;  // Slurm's own; if empty, no PluginDir is given
  int release = 2205;            // 2205 for Slurm 22.05
  std::vector<SiteNode> nodes;   // if empty, every node that a pool lists is taken to fit it
};

// KEY=VALUE pairs on one line. The first says what the line is about.
struct ConfLine {
  struct Field {
    std::string key;
    std::string value;
  };
  std::vector<Field> fields;

  // Replaces the key's value, or appends the pair.
  ConfLine& set(std::string_view key, std::string value);
  // Empty if the key is absent.
  std::string get(std::string_view key) const;
  std::string text() const;
};

// A cluster-wide line of slurm.conf.
struct SlurmSetting {
  std::string key;
  std::string value;
  std::string why;
  bool is_list = false;  // a site that sets the key already adds our value to its own
};

// The cloud nodes of one partition.
struct CloudNodes {
  std::vector<std::string> names;
  int gpus = 0;
  ConfLine node;  // for slurm.conf
  ConfLine gres;  // for gres.conf; no fields if there are no GPUs
};

struct SlurmConf {
  std::vector<SlurmSetting> settings;
  std::vector<CloudNodes> nodes;
  std::vector<ConfLine> partitions;
  std::string plugstack;           // one line, with no newline
  std::vector<std::string> notes;  // what the admin must do to the site's own lines
};

// Fails if a pool of the site's own nodes has none that fits, or Slurm could not read a path.
Result<SlurmConf> make_slurm_conf(const Config& config, const SlurmSite& site);

std::string slurm_conf_text(const SlurmConf& conf);
std::string gres_conf_text(const SlurmConf& conf);
std::string plugstack_conf_text(const SlurmConf& conf);

}  // namespace capacity
