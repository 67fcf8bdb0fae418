#include "node/gpu_order.h"

#include <cstdlib>
#include <numeric>
#include <set>

#include "capacity/text.h"
#include "slurm_conf/gres.h"
#include "system/files.h"

namespace capacity::node {

std::vector<int> slurm_gpu_order(std::string_view gres_conf, const std::string& node,
                                 const std::vector<std::optional<int>>& minors) {
  std::vector<int> order(minors.size());
  std::iota(order.begin(), order.end(), 0);
  std::string detection;
  bool has_links = false;
  std::set<int> devices;
  for (const auto& line : gres_lines(gres_conf)) {
    if (!applies_to(line, node)) continue;
    // A line for the node wins over one for all.
    const auto detects = line.get("autodetect");
    if (!detects.empty() && (detection.empty() || !line.get("nodename").empty()))
      detection = detects;
    if (line.get("name") != "gpu") continue;
    has_links = has_links || !line.get("links").empty();
    for (const int device : device_numbers(line.get("file"))) devices.insert(device);
  }
  if (contains(minors, std::nullopt)) return order;
  const auto minor_of = [&](int index) {
    return minors[static_cast<std::size_t>(index)].value_or(0);
  };
  if (!devices.empty())
    std::erase_if(order, [&](int index) { return !devices.contains(minor_of(index)); });
  // Links, which AutoDetect fills in, make Slurm sort its GPUs as NVML does.
  if (has_links || detection.starts_with("nvml")) return order;
  std::ranges::sort(order, {}, minor_of);
  auto place = order.begin();
  for (const int device : devices) {
    if (place == order.end() || minor_of(*place) != device) place = order.insert(place, -1);
    ++place;
  }
  return order;
}

std::string read_gres_conf() {
  const char* named = std::getenv("SLURM_CONF");
  // The last is where a configless slurmd links its cache.
  for (std::filesystem::path conf :
       {named != nullptr ? named : "", "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"}) {
    if (std::error_code error; std::filesystem::exists(conf, error))
      return read_file(conf.replace_filename("gres.conf")).value_or("");
  }
  return "";
}

}  // namespace capacity::node
