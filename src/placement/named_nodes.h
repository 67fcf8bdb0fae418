#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/placement.h"
#include "capacity/pool.h"

namespace capacity {

// What a job's --nodelist and --exclude say about our nodes.
class NamedNodes {
 public:
  NamedNodes() = default;
  NamedNodes(const Config& config, const JobRequest& job);

  // The partition that has every node of --nodelist, if one of ours does.
  const std::optional<Partition>& home() const { return home_; }
  std::int64_t required() const { return required_; }
  // How many of a partition's nodes the job does not exclude.
  std::int64_t left_in(const Pool& pool, Mode mode) const;

 private:
  std::optional<Partition> home_;
  std::int64_t required_ = 0;
  std::vector<Partition> excluded_;  // one for each node
};

}  // namespace capacity
