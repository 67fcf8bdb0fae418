#include "sandbox/clouds/azure/definition.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::standins::azure {
namespace {

std::string text_of(const Json& json, const char* pointer) {
  return json.value(Json::json_pointer(pointer), "");
}

const Json& interfaces_of(const Json& model) {
  return model.at("/properties/networkProfile/networkInterfaceConfigurations"_json_pointer);
}

void allow_only(const Json& object, const char* type, std::initializer_list<const char*> members) {
  for (const auto& member : object.items()) {
    if (contains(members, member.key())) continue;
    throw Refusal{
        400, "BadRequest",
        fmt::format("Could not find member '{}' on object of type '{}'.", member.key(), type)};
  }
}

void vet_network(Subscription& subscription, const std::string& id, const Json& model) {
  subscription.authorize("Microsoft.Network/networkInterfaces/write", id);
  subscription.authorize("Microsoft.Network/networkInterfaces/join/action", id);
  if (text_of(model, "/properties/networkProfile/networkApiVersion") != "2020-11-01") {
    throw Refusal{400, "InvalidParameter", "networkApiVersion is required."};
  }
  std::set<std::string> names;
  int primaries = 0;
  for (const auto& interface : interfaces_of(model)) {
    names.insert(interface.at("name").get<std::string>());
    primaries += interface.value("/properties/primary"_json_pointer, false) ? 1 : 0;
    for (const auto& address : interface.at("properties").at("ipConfigurations")) {
      subscription.authorize("Microsoft.Network/virtualNetworks/subnets/join/action",
                             address.at("/properties/subnet/id"_json_pointer));
    }
  }
  if (primaries != 1 || names.size() != interfaces_of(model).size()) {
    throw Refusal{400, "VirtualMachineMustHaveOneNetworkInterfaceAsPrimary",
                  "The interfaces must have distinct names, and one must be the primary."};
  }
}

void vet_image(Subscription& subscription, const Json& model) {
  const auto id = text_of(model, "/properties/storageProfile/imageReference/id");
  if (id.find("/galleries/") == std::string::npos) {
    return subscription.authorize("Microsoft.Compute/images/read", id);
  }
  subscription.authorize("Microsoft.Compute/galleries/images/versions/read", id);
  const auto image = subscription.images.find(lower(id.substr(0, id.find("/versions/"))));
  if (image == subscription.images.end()) {
    throw Refusal{404, "GalleryImageNotFound", "The gallery image is not available."};
  }
  const auto& properties = image->second.at("properties");
  for (const auto& feature : properties.value("features", Json::array())) {
    const std::string type = feature.at("value");
    if (feature.at("name") != "SecurityType" || type.ends_with("Supported")) continue;
    if (text_of(model, "/properties/securityProfile/securityType") != type) {
      throw Refusal{400, "BadRequest",
                    fmt::format("The provided gallery image only supports creation of VMs and VM "
                                "Scale Sets with '{}' security type.",
                                type)};
    }
  }
  if (properties.contains("purchasePlan") &&
      model.value("plan", Json()) != properties.at("purchasePlan")) {
    throw Refusal{400, "VMMarketplaceInvalidInput",
                  "Creating a virtual machine from Marketplace image or a custom image sourced "
                  "from a Marketplace image requires Plan information in the request."};
  }
  if ((properties.at("osState") == "Generalized") != model.at("properties").contains("osProfile")) {
    throw Refusal{400, "InvalidParameter", "osProfile is for generalized images, which need it."};
  }
}

void vet_placement(Subscription& subscription, const Json& model) {
  const bool spot = text_of(model, "/properties/priority") == "Spot";
  if (!spot && model.at("properties").contains("evictionPolicy")) {
    throw Refusal{400, "EvictionPolicyCanBeSetOnlyOnAzureSpotVirtualMachines",
                  "Eviction policy can be set only on Azure Spot Virtual Machines."};
  }
  const auto group = text_of(model, "/properties/capacityReservation/capacityReservationGroup/id");
  if (!group.empty()) {
    subscription.authorize("Microsoft.Compute/capacityReservationGroups/deploy/action", group);
  }
  const auto set = text_of(model, "/properties/availabilitySet/id");
  if (set.empty()) return;
  subscription.authorize("Microsoft.Compute/availabilitySets/write", set);
  const auto found = subscription.availability_sets.find(lower(set));
  if (found == subscription.availability_sets.end()) {
    throw Refusal{404, "NotFound", "The availability set was not found."};
  }
  if (spot) {
    throw Refusal{400, "AzureSpotVMNotSupportedInAvailabilitySet",
                  "Azure Spot Virtual Machine is not supported in Availability Set."};
  }
  if (model.contains("zones") || text_of(found->second, "/sku/name") != "Aligned") {
    throw Refusal{409, "OperationNotAllowed",
                  "A VM in an availability set can have no zone, and managed disks need a set "
                  "whose SKU is Aligned."};
  }
}

}  // namespace

void vet_definition(Subscription& subscription, const std::string& id, const Json& model) {
  allow_only(model, "ResourceDefinition",
             {"location", "tags", "zones", "plan", "identity", "properties"});
  allow_only(model.at("properties"), "Properties",
             {"hardwareProfile", "storageProfile", "networkProfile", "osProfile", "securityProfile",
              "diagnosticsProfile", "additionalCapabilities", "availabilitySet",
              "virtualMachineScaleSet", "proximityPlacementGroup", "capacityReservation",
              "priority", "evictionPolicy", "billingProfile", "licenseType", "userData"});
  if (text_of(model, "/location").empty()) {
    throw Refusal{400, "LocationRequired", "The location property is required."};
  }
  subscription.authorize("Microsoft.Compute/disks/write", id);
  vet_network(subscription, id, model);
  vet_image(subscription, model);
  vet_placement(subscription, model);
}

bool leaves_parts(const Json& model) {
  const auto& storage = model.at("properties").at("storageProfile");
  auto parts = storage.value("dataDisks", Json::array());
  parts.push_back(storage.at("osDisk"));
  for (const auto& interface : interfaces_of(model)) parts.push_back(interface.at("properties"));
  return std::any_of(parts.begin(), parts.end(),
                     [](const Json& part) { return text_of(part, "/deleteOption") != "Delete"; });
}

}  // namespace capacity::standins::azure
