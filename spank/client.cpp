#include "spank/client.h"

#include <dlfcn.h>
#include <cstdlib>
#include <string>
#include <string_view>

#include "capacity/cloud_names.h"

namespace capacity {

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 11, 0)
namespace {

// Slurm's programs export these, and no public header declares them. Those releases get no more
// changes, and one that lacks a symbol is left as it is.
template <class T>
T* slurm_symbol(const char* name) {
  return reinterpret_cast<T*>(dlsym(RTLD_DEFAULT, name));
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// "NAME:[ADDRESS]:HOST,..." for the cloud nodes of all the job's components.
std::string ask_for_aliases(std::uint32_t job) {
  job_info_msg_t* jobs = nullptr;
  if (slurm_load_job(&jobs, job, SHOW_ALL) != SLURM_SUCCESS) return "";
  auto hosts = slurm_hostlist_create("");
  for (std::uint32_t i = 0; i < jobs->record_count; ++i) {
    const char* nodes = jobs->job_array[i].nodes;
    if (nodes != nullptr && may_name_cloud_nodes(nodes)) slurm_hostlist_push(hosts, nodes);
  }
  slurm_free_job_info_msg(jobs);

  std::string aliases;
  node_info_msg_t* nodes = nullptr;
  if (slurm_hostlist_count(hosts) > 0 && slurm_load_node(0, &nodes, SHOW_ALL) == SLURM_SUCCESS) {
    for (std::uint32_t i = 0; i < nodes->record_count; ++i) {
      const auto& node = nodes->node_array[i];
      if (node.name == nullptr || node.node_addr == nullptr || node.node_hostname == nullptr ||
          slurm_hostlist_find(hosts, node.name) < 0) {
        continue;
      }
      aliases += fmt::format("{}{}:[{}]:{}", aliases.empty() ? "" : ",", node.name, node.node_addr,
                             node.node_hostname);
    }
    slurm_free_node_info_msg(nodes);
  }
  slurm_hostlist_destroy(hosts);
  return aliases;
}

}  // namespace

void wait_longer_for_nodes() {
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0)
  auto* conf = slurm_symbol<slurm_conf_t>("slurm_conf");
  // With a timeout of 0, power saving is off and the client does not wait at all.
  if (conf == nullptr || conf->resume_timeout == 0 || conf->suspend_timeout == 0) return;
  conf->resume_timeout = conf->suspend_timeout = NO_VAL16 - 1;
#endif
}

void recall_node_addresses(spank_t spank) {
  auto* set_aliases = slurm_symbol<int(const char*)>("set_nodes_alias");
  std::uint32_t job = 0;
  if (set_aliases == nullptr || spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS) return;
  // The environment spares most steps a question to slurmctld: it shows that the job has no cloud
  // node, or has the addresses from when the job started.
  const auto nodes = variable("SLURM_JOB_NODELIST");
  const bool describes_job = variable("SLURM_JOB_ID") == std::to_string(job) && !nodes.empty() &&
                             variable("SLURM_HET_SIZE").empty();
  if (describes_job && !may_name_cloud_nodes(nodes)) return;
  std::string aliases(describes_job ? variable("SLURM_NODE_ALIASES") : "");
  if (aliases.find(':') == std::string::npos) aliases = ask_for_aliases(job);
  if (!aliases.empty()) set_aliases(aliases.c_str());
}

#else

void wait_longer_for_nodes() {}
void recall_node_addresses(spank_t /*spank*/) {}

#endif

}  // namespace capacity
