#include "providers/openstack/shape.h"

#include "providers/shared/encoding.h"

namespace capacity::openstack {

Result<MachineShape> find_shape(Nova& nova, const std::string& flavor_id) {
  const auto found = nova.find("/flavors/" + url_encode(flavor_id));
  if (!found) return tl::unexpected(found.error().message);
  if (!*found) return fail("no flavor has that id; openstack flavor list shows them");
  const auto& flavor = json_at(**found, "flavor");
  MachineShape shape{
      .cpus = static_cast<int>(count_at(flavor, "vcpus").value_or(0)),
      .memory_mb = count_at(flavor, "ram").value_or(0),
      .gpus = static_cast<int>(count_at(flavor, "extra_specs", "resources:VGPU").value_or(0))};
  // "a100:2". A list of several aliases does not say which is the GPU.
  const auto alias = text_at(flavor, "extra_specs", "pci_passthrough:alias");
  if (const auto parts = split(alias, ':'); parts.size() == 2 && shape.gpus == 0) {
    shape.gpu = parts[0];
    shape.gpus = static_cast<int>(parse_count(parts[1]).value_or(0));
  }
  return shape;
}

}  // namespace capacity::openstack
