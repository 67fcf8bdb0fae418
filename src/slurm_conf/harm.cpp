#include "slurm_conf/harm.h"

#include "capacity/cloud_names.h"
#include "capacity/text.h"

namespace capacity {
namespace {

bool has_state(const ConfLine& node, std::string_view flag) {
  return contains(split(node.get("State"), '+'), flag);
}

bool has_job(const ConfLine& node) { return parse_count(node.get("CPUAlloc")) > 0; }

bool is_ours(const ConfLine& node) {
  return has_state(node, "CLOUD") && may_name_cloud_nodes(node.get("NodeName"));
}

// `scapacity pause` would not do, since Slurm goes on giving a paused pool's nodes to jobs.
std::string how_to_free(const ConfLine& node) {
  return fmt::format(
      "Keep new jobs out with `scontrol update partition={} state=down`, and wait for those there",
      node.get("Partitions"));
}

}  // namespace

std::string harm_of_restart(const LiveSlurm& live, const std::vector<CloudNodes>& nodes,
                            bool sets_select_type) {
  const auto select = live.setting("SelectType");
  const bool loses_state = sets_select_type && !select.starts_with("select/cons_");
  for (const auto& node : live.nodes) {
    const auto name = node.get("NodeName");
    if (loses_state && has_job(node)) {
      return fmt::format(
          "Slurm ends every job when SelectType changes from {}, and {} has one. Wait until no job "
          "runs",
          select, name);
    }
    const bool is_off = has_state(node, "POWERED_DOWN") || has_state(node, "POWERING_DOWN");
    if (!is_ours(node) || (is_off && !has_job(node))) continue;
    const auto wanted = std::ranges::find_if(
        nodes, [&](const CloudNodes& some) { return contains(some.names, name); });
    if (wanted != nodes.end() && has_shape_of(node, *wanted)) continue;
    return fmt::format("node {} is in use, and would {}, which ends its jobs. {}", name,
                       wanted == nodes.end() ? "leave Slurm" : "change its shape",
                       nodes.empty() ? "Run `scapacity teardown` first" : how_to_free(node));
  }
  return "";
}

std::string harm_of_losing(const std::vector<std::string>& partitions, std::string_view jobs) {
  for (const auto job : split(jobs, '\n')) {
    const auto words = split(job, ' ');
    if (words.size() != 2) continue;
    for (const auto partition : split(words[1], ',')) {
      if (!contains(partitions, partition)) continue;
      return fmt::format(
          "job {0} is in partition {1}, and Slurm ends the jobs of a partition that goes. Move or "
          "cancel those that `squeue -p {1}` lists",
          words[0], partition);
    }
  }
  return "";
}

std::string harm_to_first_images(const LiveSlurm& live) {
  if (live.setting("SLURM_VERSION") >= "23.11" ||
      contains(split(lower(live.setting("SlurmctldParameters")), ','), kConfigless)) {
    return "";
  }
  for (const auto& node : live.nodes) {
    if (!is_ours(node) || !has_job(node)) continue;
    return fmt::format(
        "node {} has a job, and this Slurm forgets a job's addresses when it restarts. On an image "
        "from release 0.1, each later srun of that job would fail. {}",
        node.get("NodeName"), how_to_free(node));
  }
  return "";
}

}  // namespace capacity
