#include "providers/gce/shape.h"

#include <array>
#include <map>

#include "providers/gce/names.h"

namespace capacity::gce {
namespace {

int threads_of(const Json& machine_type, const std::string& family, int cpus) {
  constexpr std::array kOneThread = {"h3", "h4d", "t2d"};
  const bool one = text_at(machine_type, "architecture") == "ARM64" ||
                   contains(kOneThread, family) || cpus % 2 == 1;
  return one ? 1 : 2;
}

// The API does not say, so these are the families for which Google's own Slurm does.
int sockets_of(const std::string& family, int cpus) {
  static const std::map<std::string, int> most_on_one = {{"c2", 30},   {"c2d", 56}, {"c3", 88},
                                                         {"c3d", 180}, {"c4", 96},  {"c4d", 192}};
  // The smaller machines of these are parts of a host, of which it says nothing.
  static const std::map<std::string, int> whole_host = {{"a3", 208}, {"h3", 88}, {"h4d", 192}};
  if (const auto most = most_on_one.find(family); most != most_on_one.end()) {
    return cpus > most->second ? 2 : 1;
  }
  const auto whole = whole_host.find(family);
  return whole != whole_host.end() && cpus >= whole->second ? 2 : 0;
}

}  // namespace

MachineShape shape_of(const Json& machine_type) {
  MachineShape shape{.cpus = static_cast<int>(count_at(machine_type, "guestCpus").value_or(0)),
                     .memory_mb = count_at(machine_type, "memoryMb").value_or(0)};
  for (const auto& gpu : json_at(machine_type, "accelerators")) {
    shape.gpu = text_at(gpu, "guestAcceleratorType");
    shape.gpus += static_cast<int>(count_at(gpu, "guestAcceleratorCount").value_or(0));
  }
  // "Mega" names the machine's network. Its driver, and so Slurm, sees a plain H100.
  if (shape.gpu == "nvidia-h100-mega-80gb") shape.gpu = "nvidia-h100-80gb";
  const auto name = text_at(machine_type, "name");
  const auto family = name.substr(0, name.find('-'));
  shape.threads_per_core = threads_of(machine_type, family, shape.cpus);
  shape.sockets = sockets_of(family, shape.cpus);
  return shape;
}

Result<MachineShape> find_shape(Api& api, const std::string& machine_type,
                                const std::string& zone) {
  const auto found = api.find(zone_path(zone, "machineTypes/" + url_encode(machine_type)));
  if (!found) return tl::unexpected(found.error().message);
  if (!*found) return fail("{} has no such machine type", zone);
  return shape_of(**found);
}

}  // namespace capacity::gce
