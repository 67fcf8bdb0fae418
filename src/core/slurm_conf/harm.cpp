#include "core/slurm_conf/harm.h"

#include "capacity/cloud_names.h"
#include "capacity/text.h"

namespace capacity {

std::string harm_of_restart(const LiveSlurm& live, const std::vector<CloudNodes>& nodes,
                            bool sets_select_type) {
  const auto select = live.setting("SelectType");
  const bool loses_state = sets_select_type && !select.starts_with("select/cons_");
  for (const auto& node : live.nodes) {
    const auto name = node.get("NodeName");
    const auto state = node.get("State");
    const auto is = [&](std::string_view flag) { return contains(split(state, '+'), flag); };
    const bool busy = parse_count(node.get("CPUAlloc")) > 0;
    if (loses_state && busy) {
      return fmt::format(
          "Slurm ends every job when SelectType changes from {}, and {} has one. Wait until no job "
          "runs",
          select, name);
    }
    const bool in_use = busy || (!is("POWERED_DOWN") && !is("POWERING_DOWN"));
    if (!is("CLOUD") || !may_name_cloud_nodes(name) || !in_use) continue;
    const auto wanted = std::ranges::find_if(
        nodes, [&](const CloudNodes& some) { return contains(some.names, name); });
    if (wanted != nodes.end() && has_shape_of(node, *wanted)) continue;
    return fmt::format("node {} is in use, and would {}, which ends its jobs. {}", name,
                       wanted == nodes.end() ? "leave Slurm" : "change its shape",
                       nodes.empty() ? "Run `scapacity teardown` first"
                                     : "Use `scapacity pause`, and wait until it has powered down");
  }
  return "";
}

}  // namespace capacity
