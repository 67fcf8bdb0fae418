#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capacity/ids.h"

// The tags that say whose a resource is, and which order it serves.
namespace capacity::ec2 {

using Tags = std::map<std::string, std::string>;

constexpr const char* kTagPrefix = "slurm-capacity:";
constexpr const char* kInstallTag = "slurm-capacity:install";
constexpr const char* kSourceTag = "slurm-capacity:source";
constexpr const char* kBookingTag = "slurm-capacity:booking";

// All instances of a launch get the same tags, so these list its orders, and an instance's launch
// index picks one. A launch of several orders has one machine for each.
Tags order_tags(const std::vector<OrderKey>& orders);
std::optional<OrderKey> order_of(const Tags& tags, std::size_t launch_index);

}  // namespace capacity::ec2
