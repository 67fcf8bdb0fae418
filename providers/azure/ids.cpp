#include "providers/azure/ids.h"

#include "capacity/text.h"
#include "providers/shared/encoding.h"

namespace capacity::azure {

std::string group_id(const std::string& subscription, const Source& source) {
  return fmt::format("/subscriptions/{}/resourceGroups/{}", subscription,
                     source.settings.get("resource_group"));
}

std::string vm_id(const std::string& subscription, const Source& source, const std::string& name) {
  return fmt::format("{}/providers/Microsoft.Compute/virtualMachines/{}",
                     group_id(subscription, source), name);
}

std::string availability_set_id(const std::string& subscription, const Source& source) {
  return fmt::format("{}/providers/Microsoft.Compute/availabilitySets/{}",
                     group_id(subscription, source), source.settings.get("availability_set"));
}

std::string image_definition_id(const Source& source) {
  // "/subscriptions/S/resourceGroups/R/providers/Microsoft.Compute/galleries/G/images/I"
  const auto image = source.settings.get("image");
  const auto parts = split(image, '/');
  if (parts.size() < 11 || lower(parts[7]) != "galleries") return "";
  return join({parts.begin(), parts.begin() + 11}, "/");
}

std::string path_of(const std::string& id) {
  std::string path;
  for (const auto part : split(id, '/')) {
    if (!part.empty()) path.append("/").append(url_encode(part));
  }
  return path;
}

}  // namespace capacity::azure
