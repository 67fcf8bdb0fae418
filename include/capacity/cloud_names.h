#pragma once

#include <optional>
#include <string_view>

#include "capacity/pool.h"

// Finds what is ours in Slurm's lists of names.
namespace capacity {

// The first of our partitions in a job's comma-separated list.
std::optional<Partition> first_cloud_partition(const Config& config, std::string_view partitions);
// Whether a host list may hold a cloud node. It needs no config, and never misses one.
bool may_name_cloud_nodes(std::string_view host_list);

// The others in such a list, with commas between.
std::string site_partitions(const Config& config, std::string_view partitions);

}  // namespace capacity
