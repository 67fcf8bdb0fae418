#include "providers/gce/shape.h"

#include "providers/gce/names.h"

namespace capacity::gce {

MachineShape shape_of(const Json& machine_type) {
  MachineShape shape{.cpus = static_cast<int>(count_at(machine_type, "guestCpus").value_or(0)),
                     .memory_mb = count_at(machine_type, "memoryMb").value_or(0)};
  for (const auto& gpu : json_at(machine_type, "accelerators")) {
    shape.gpu = text_at(gpu, "guestAcceleratorType");
    shape.gpus += static_cast<int>(count_at(gpu, "guestAcceleratorCount").value_or(0));
  }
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
