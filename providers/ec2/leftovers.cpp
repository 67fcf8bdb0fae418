#include "providers/ec2/leftovers.h"

#include <algorithm>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"

namespace capacity::ec2 {
namespace {

// A template's values are text, and an override's are not.
bool is_kept(const Json& holder) {
  const auto& deleted = json_at(holder, "DeleteOnTermination");
  return deleted == Json(false) || deleted == Json("false");
}

}  // namespace

std::vector<Finding> check_leftovers(const Recipe& recipe, const LaunchTemplate& launch_template,
                                     const Image& image, bool uses_template_interfaces) {
  auto volumes = image.volumes;
  for (const auto& [device, deleted] : launch_template.volumes) volumes[device] = deleted;
  for (const auto& mapping : json_at(recipe.arguments, "BlockDeviceMappings")) {
    const auto& ebs = json_at(mapping, "Ebs");
    if (ebs.contains("DeleteOnTermination") || mapping.contains("NoDevice")) {
      volumes[text_at(mapping, "DeviceName")] = !is_kept(ebs);
    }
  }
  std::vector<Finding> findings;
  for (const auto& [device, deleted] : volumes) {
    if (deleted) continue;
    findings.push_back({Finding::Level::kWarning,
                        fmt::format("each machine leaves its volume {} behind, which is billed "
                                    "until someone deletes it",
                                    one_line(device, 80)),
                        "set DeleteOnTermination to true for it, in the template or the override"});
  }
  const auto& interfaces = uses_template_interfaces
                               ? launch_template.interfaces
                               : json_at(recipe.arguments, "NetworkInterfaces");
  const auto leaks = [](const Json& one) {
    return is_kept(one) && !one.contains("NetworkInterfaceId");
  };
  if (std::any_of(interfaces.begin(), interfaces.end(), leaks)) {
    findings.push_back(
        {Finding::Level::kWarning,
         "each machine leaves a network interface behind, which will fill the subnet",
         "set DeleteOnTermination to true for it, in the template or the override"});
  }
  return findings;
}

}  // namespace capacity::ec2
