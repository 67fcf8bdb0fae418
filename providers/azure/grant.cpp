#include "providers/azure/grant.h"

#include <map>
#include <set>

#include "capacity/text.h"
#include "providers/shared/terraform_text.h"

namespace capacity::azure {
namespace {

constexpr const char* kPrincipalTerraform = R"(variable "broker_principal_id" {
  description = "The object id of the broker's managed identity or service principal"
  type        = string
}
)";

constexpr const char* kRoleTerraform = R"(
resource "azurerm_role_definition" "slurm_capacity_{number}" {{
  name              = {name}
  scope             = {scope}
  assignable_scopes = {scopes}
  permissions {{
    actions = {actions}
  }}
}}

resource "azurerm_role_assignment" "slurm_capacity_{number}" {{
  for_each           = toset({scopes})
  scope              = each.value
  role_definition_id = azurerm_role_definition.slurm_capacity_{number}.role_definition_resource_id
  principal_id       = var.broker_principal_id
}}
)";

}  // namespace

std::vector<Need> needs_of(const std::string& subscription, const Source& source) {
  const auto& settings = source.settings;
  const auto group = fmt::format("/subscriptions/{}/resourceGroups/{}", subscription,
                                 settings.get("resource_group"));
  std::vector<Need> needs = {
      {group,
       {"Microsoft.Authorization/permissions/read",
        "Microsoft.Compute/virtualMachines/instanceView/read",
        "Microsoft.Compute/virtualMachines/read", "Microsoft.Network/networkInterfaces/read"}}};
  for (const auto& name : settings.get<std::vector<std::string>>("vms")) {
    needs.push_back({fmt::format("{}/providers/Microsoft.Compute/virtualMachines/{}", group, name),
                     {"Microsoft.Compute/virtualMachines/deallocate/action",
                      "Microsoft.Compute/virtualMachines/start/action"}});
  }
  if (source.traits.fixed_names) return needs;
  needs.push_back(
      {group,
       {"Microsoft.Compute/disks/delete", "Microsoft.Compute/disks/write",
        "Microsoft.Compute/virtualMachines/delete", "Microsoft.Compute/virtualMachines/write",
        "Microsoft.Network/networkInterfaces/delete",
        "Microsoft.Network/networkInterfaces/join/action",
        "Microsoft.Network/networkInterfaces/write"}});
  needs.push_back(
      {settings.get("subnet"), {"Microsoft.Network/virtualNetworks/subnets/join/action"}});
  const auto image = settings.get("image");
  if (lower(image).find("/galleries/") == std::string::npos) {
    needs.push_back({image, {"Microsoft.Compute/images/read"}});
  } else {
    needs.push_back({image,
                     {"Microsoft.Compute/galleries/images/read",
                      "Microsoft.Compute/galleries/images/versions/read"}});
  }
  return needs;
}

Policy role_policy(const CloudContext& cloud, const std::vector<Source>& sources) {
  std::map<std::vector<std::string>, std::set<std::string>> scopes_by_actions;
  for (const auto& source : sources) {
    for (const auto& need : needs_of(cloud.config.settings.get("subscription"), source)) {
      scopes_by_actions[need.actions].insert(need.scope);
    }
  }
  auto roles = Json::array();
  std::string terraform = kPrincipalTerraform;
  for (const auto& [actions, scopes] : scopes_by_actions) {
    const auto number = roles.size() + 1;
    const auto name =
        fmt::format("slurm-capacity {} {} {}", cloud.install_id, cloud.config.name, number);
    roles.push_back(
        {{"Name", name}, {"IsCustom", true}, {"Actions", actions}, {"AssignableScopes", scopes}});
    terraform +=
        fmt::format(kRoleTerraform, fmt::arg("number", number), fmt::arg("name", hcl_string(name)),
                    fmt::arg("scope", hcl_string(*scopes.begin())),
                    fmt::arg("scopes", hcl_literal(dump_json(scopes))),
                    fmt::arg("actions", hcl_literal(dump_json(actions))));
  }
  return {
      .json = dump_json(roles, 2),
      .terraform = terraform,
      .notes = {"Give each entry of the JSON to az role definition create --role-definition, then "
                "run az role assignment create for that role at each of its AssignableScopes.",
                "A role that creates VMs can change or delete any VM in its resource group, so "
                "give those sources a group of their own."}};
}

}  // namespace capacity::azure
