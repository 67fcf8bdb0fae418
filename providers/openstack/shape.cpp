#include "providers/openstack/shape.h"

#include "providers/shared/encoding.h"

namespace capacity::openstack {
namespace {

// What the flavor leaves open, the image or the host decides.
void read_topology(const Json& specs, MachineShape& shape) {
  const auto part = [&](const char* name) {
    const auto count = count_at(specs, name).value_or(0);
    return count > 0 && shape.cpus % count == 0 ? static_cast<int>(count) : 0;
  };
  auto sockets = part("hw:cpu_sockets");
  auto threads = part("hw:cpu_threads");
  const auto cores = part("hw:cpu_cores");
  // Nova passes over a wish that does not fit the number of CPUs.
  const auto fixed = std::int64_t{std::max(sockets, 1)} * std::max(cores, 1) * std::max(threads, 1);
  if (shape.cpus % fixed != 0) return;
  const auto rest = static_cast<int>(shape.cpus / fixed);
  if (cores > 0 && sockets > 0 && threads > 0 && rest != 1) return;
  if (cores > 0 && sockets > 0 && threads == 0) threads = rest;
  if (cores > 0 && threads > 0 && sockets == 0) sockets = rest;
  shape.sockets = sockets;
  shape.threads_per_core = threads;
}

}  // namespace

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
  read_topology(json_at(flavor, "extra_specs"), shape);
  return shape;
}

}  // namespace capacity::openstack
