#include "providers/azure/definition.h"

#include "providers/azure/ids.h"
#include "providers/shared/body_overrides.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {
namespace {

void add_login(const Settings& settings, Json& system) {
  const auto user = settings.get<std::string>("admin_user", "azureuser");
  system["adminUsername"] = user;
  system["linuxConfiguration"]["disablePasswordAuthentication"] = true;
  system["linuxConfiguration"]["ssh"]["publicKeys"].push_back(
      {{"path", fmt::format("/home/{}/.ssh/authorized_keys", user)},
       {"keyData", settings.get("ssh_public_key")}});
}

// Azure refuses a VM that does not repeat its image's security type and Marketplace plan.
void meet_demands_of(const Json& image, Json& vm) {
  const auto& plan = json_at(image, "properties", "purchasePlan");
  if (!plan.empty()) vm["plan"] = plan;
  for (const auto& feature : json_at(image, "properties", "features")) {
    if (lower(text_at(feature, "name")) != "securitytype") continue;
    const auto type = lower(text_at(feature, "value"));
    const bool confidential = type == "confidentialvm";
    if (!confidential && type != "trustedlaunch") continue;
    auto& properties = vm["properties"];
    // Secure Boot would keep out GPU and InfiniBand drivers that are not signed.
    properties["securityProfile"] = {
        {"securityType", confidential ? "ConfidentialVM" : "TrustedLaunch"},
        {"uefiSettings", {{"secureBootEnabled", false}, {"vTpmEnabled", true}}}};
    if (!confidential) continue;
    auto& disk = properties["storageProfile"]["osDisk"]["managedDisk"];
    disk["securityProfile"]["securityEncryptionType"] = "VMGuestStateOnly";
  }
}

// An override may list the interfaces, and need give only what is special about each.
void complete_interfaces(const Settings& settings, const std::string& vm_name, Json& network) {
  network["networkApiVersion"] = "2020-11-01";
  auto& interfaces = network["networkInterfaceConfigurations"];
  if (interfaces.empty()) interfaces.push_back(Json::object());
  int number = 0;
  for (auto& interface : interfaces) {
    interface["name"] = number == 0 ? vm_name : fmt::format("{}-nic{}", vm_name, number);
    auto& properties = interface["properties"];
    properties["primary"] = number == 0;
    properties["deleteOption"] = "Delete";
    if (settings.get<bool>("accelerated_networking")) {
      properties.emplace("enableAcceleratedNetworking", true);
    }
    auto& addresses = properties["ipConfigurations"];
    if (addresses.empty()) addresses.push_back({{"name", "primary"}});
    for (auto& address : addresses) {
      address["properties"].emplace("subnet", Json{{"id", settings.get("subnet")}});
    }
    ++number;
  }
}

OverrideRules vm_override_rules() {
  const std::string finds = "the broker finds its VMs by it";
  const std::string leaks = "each VM has disks and interfaces of its own, which go with it";
  const std::string kind = "the source's kind sets it";
  const std::string interface = "properties/networkProfile/networkInterfaceConfigurations/#/";
  OverrideRules rules = {
      .reserved = {{"id", finds},
                   {"name", finds},
                   {"tags/slurm-capacity-*", finds},
                   {"location", "the source's location sets it"},
                   {"zones", "the source's availability_zone sets it"},
                   {"properties/availabilitySet", "the source's availability_set sets it"},
                   {"properties/hardwareProfile/vmSize", "the source's size sets it"},
                   {"properties/storageProfile/imageReference", "the source's image sets it"},
                   {"properties/storageProfile/osDisk/createOption", "the source's image sets it"},
                   {"properties/priority", kind},
                   {"properties/evictionPolicy", kind},
                   {"properties/osProfile/computerName", "each VM has a name of its own"},
                   {"properties/networkProfile/networkInterfaces", leaks},
                   {"properties/networkProfile/networkApiVersion", "Azure knows only one"},
                   {interface + "name", leaks},
                   {interface + "properties/deleteOption", leaks},
                   {interface + "properties/primary", "the first interface is the primary"},
                   {interface + "properties/ipConfigurations/#/properties/publicIPAddress*",
                    "a public address could outlive its VM; give the subnet a NAT gateway"}},
      .base64 = {"properties/osProfile/customData", "properties/userData"}};
  for (const char* disk : {"osDisk", "dataDisks/#"}) {
    for (const char* member : {"name", "deleteOption", "vhd", "managedDisk/id"}) {
      rules.reserved.push_back(
          {fmt::format("properties/storageProfile/{}/{}", disk, member), leaks});
    }
  }
  return rules;
}

}  // namespace

CloudResult<Json> read_vm_overrides(const Source& source) {
  static const auto rules = vm_override_rules();
  return read_body_overrides(source, rules);
}

Json vm_definition(const std::string& subscription, const Source& source, const std::string& name,
                   const std::map<std::string, std::string>& tags, const Additions& additions) {
  const auto& settings = source.settings;
  Json properties;
  properties["hardwareProfile"]["vmSize"] = settings.get("size");
  // Disks and interfaces are made with the VM and deleted with it, so none can leak.
  properties["storageProfile"] = {
      {"imageReference", {{"id", settings.get("image")}}},
      {"osDisk", {{"createOption", "FromImage"}, {"deleteOption", "Delete"}}}};
  if (settings.has("ssh_public_key")) add_login(settings, properties["osProfile"]);
  if (settings.has("availability_set")) {
    properties["availabilitySet"]["id"] = availability_set_id(subscription, source);
  }
  if (source.traits.preemptible) {
    properties["priority"] = "Spot";
    // A VM that Azure deleted could not be told from one that a person did.
    properties["evictionPolicy"] = "Deallocate";
    properties["billingProfile"]["maxPrice"] = -1;  // up to the price on demand
  }
  Json vm = {{"location", settings.get("location")}, {"tags", tags}, {"properties", properties}};
  if (settings.has("availability_zone")) vm["zones"].push_back(settings.get("availability_zone"));
  meet_demands_of(additions.image, vm);

  vm.merge_patch(additions.overrides);
  auto& merged = vm["properties"];
  complete_interfaces(settings, name, merged["networkProfile"]);
  if (merged.contains("osProfile")) merged["osProfile"]["computerName"] = name;
  if (merged["storageProfile"].contains("dataDisks")) {
    for (auto& disk : merged["storageProfile"]["dataDisks"]) disk["deleteOption"] = "Delete";
  }
  return vm;
}

}  // namespace capacity::azure
