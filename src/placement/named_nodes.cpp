#include "placement/named_nodes.h"

#include <algorithm>

#include "config/values.h"

namespace capacity {
namespace {

// A list that cannot be read is left for Slurm to judge.
std::vector<std::string> distinct_nodes(std::string_view list) {
  if (list.empty()) return {};
  auto nodes = parse_node_list(list).value_or(std::vector<std::string>{});
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

bool is_partition(const Partition& partition, const Pool* pool, Mode mode) {
  return partition.pool == pool && partition.mode == mode;
}

}  // namespace

NamedNodes::NamedNodes(const Config& config, const JobRequest& job) {
  const auto required = distinct_nodes(job.required_nodes);
  required_ = std::ssize(required);
  if (!required.empty()) home_ = partition_of_node(config, required.front());
  for (const auto& node : required) {
    const auto own = home_ ? partition_of_node(config, node) : std::nullopt;
    if (!own || !is_partition(*own, home_->pool, home_->mode)) home_.reset();
  }
  for (const auto& node : distinct_nodes(job.excluded_nodes)) {
    if (const auto own = partition_of_node(config, node)) excluded_.push_back(*own);
  }
}

std::int64_t NamedNodes::left_in(const Pool& pool, Mode mode) const {
  return node_count(pool, mode) - std::ranges::count_if(excluded_, [&](const Partition& own) {
           return is_partition(own, &pool, mode);
         });
}

}  // namespace capacity
