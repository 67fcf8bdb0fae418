#include "capacity/text.h"
#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {

void check_interfaces(const Json& properties, const std::string& zone) {
  std::set<std::string> subnets;
  for (const auto& interface : member(properties, "/networkInterfaces")) {
    const auto subnet = text(interface, "/subnetwork");
    if (subnet.empty()) continue;
    if (subnet.find("regions/" + region_of(zone) + "/") == std::string::npos) {
      invalid("resource.networkInterfaces",
              "Scope of the specified subnetwork doesn't match the scope of the instance.");
    }
    if (!subnets.insert(subnet).second) {
      invalid("resource.networkInterfaces", "Subnetworks must be distinct for NICs in a VM.");
    }
  }
}

// Only the first interface leads to the machine.
void give_addresses(const Project& project, Instance& instance) {
  int number = 0;
  for (auto& interface : instance.json["networkInterfaces"]) {
    interface["name"] = fmt::format("nic{}", number);
    interface["networkIP"] =
        number == 0 ? instance.address
                    : fmt::format("127.{}.{}.{}", 200 + number, project.serial / 250 % 250,
                                  project.serial % 250 + 1);
    ++number;
  }
}

Json group_account_errors(const Project& project, const Json& properties) {
  auto errors = Json::array();
  for (const auto& interface : member(properties, "/networkInterfaces")) {
    const auto subnet = path_of(project, text(interface, "/subnetwork"));
    if (project.groups_may_share || subnet.find("projects/") == std::string::npos) continue;
    errors.push_back(error_entry(
        "PERMISSIONS_ERROR",
        fmt::format("Required 'compute.subnetworks.use' permission for '{}' (when acting as "
                    "'123456789012@cloudservices.gserviceaccount.com')",
                    subnet)));
  }
  return errors;
}

}  // namespace capacity::standins::gce
