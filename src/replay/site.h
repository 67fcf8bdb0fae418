#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"
#include "replay/history.h"
#include "replay/site_partition.h"

// The site's own nodes in a replay, and when its jobs leave them.
namespace capacity::model {

// All the site's nodes form one partition. No pool can have this name.
inline constexpr const char* kSitePartition = "own_nodes";

// A job's --burst-after, or a way to give each job its own.
struct BurstSetting {
  BurstAfter after;
  bool per_gpu_hour = false;  // The time is for each GPU-hour of the job's limit.

  bool operator==(const BurstSetting&) const = default;
};

struct Site {
  std::vector<SiteNodes> nodes;
  // From the history's GPU types to the pools'. An empty one stands for any.
  std::map<std::string, std::string> gpu_map;
  std::optional<BurstSetting> burst;  // With none, the config's [burst] tables decide.

  std::int64_t gpus() const;
  std::string pool_gpu(const std::string& gpu) const;
};

// "72x8" or "4x8,gpu=v100,cpus=64,memory=512G"
Result<SiteNodes> parse_site_nodes(std::string_view text);
// "auto", "never", "30m" or "2m/gpu-hour"
Result<BurstSetting> parse_burst_setting(std::string_view text);
std::string format_burst_setting(const BurstSetting& setting);

// None if the site has too few nodes that would suit the job.
std::optional<SiteAsk> ask_of_site(const Site& site, const PastJob& job);

}  // namespace capacity::model
