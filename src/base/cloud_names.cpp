#include "capacity/cloud_names.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity {

std::optional<Partition> first_cloud_partition(const Config& config, std::string_view partitions) {
  for (const auto name : split(partitions, ',')) {
    if (const auto partition = find_partition(config, name)) return partition;
  }
  return std::nullopt;
}

std::string site_partitions(const Config& config, std::string_view partitions) {
  std::vector<std::string> names;
  for (const auto name : split(partitions, ',')) {
    if (!find_partition(config, name)) names.emplace_back(name);
  }
  return join(names, ",");
}

bool may_name_cloud_nodes(std::string_view host_list) {
  return std::ranges::any_of(std::array{"-excl-", "-semi-", "-user-"}, [&](const char* mode) {
    return host_list.find(mode) != std::string_view::npos;
  });
}

}  // namespace capacity
