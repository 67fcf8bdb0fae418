#include "providers/azure/grant.h"

#include <map>
#include <set>

#include "providers/azure/ids.h"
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
  const auto to_release = [](const char* name) { return Action{name, true}; };
  const auto other = [](const char* name) { return Action{name, false}; };
  const auto& settings = source.settings;
  const auto group = group_id(subscription, source);
  // Nothing is released in a round that cannot read.
  std::vector<Need> needs = {
      {group,
       {other(kReadPermissions), to_release("Microsoft.Compute/virtualMachines/instanceView/read"),
        to_release("Microsoft.Compute/virtualMachines/read"),
        to_release("Microsoft.Network/networkInterfaces/read")}}};
  for (const auto& name : settings.get<std::vector<std::string>>("vms")) {
    needs.push_back({vm_id(subscription, source, name),
                     {to_release("Microsoft.Compute/virtualMachines/deallocate/action"),
                      other("Microsoft.Compute/virtualMachines/start/action")}});
  }
  if (source.traits.fixed_names) return needs;
  needs.push_back(
      {group,
       {to_release("Microsoft.Compute/disks/delete"), other("Microsoft.Compute/disks/write"),
        to_release("Microsoft.Compute/virtualMachines/delete"),
        other("Microsoft.Compute/virtualMachines/write"),
        to_release("Microsoft.Network/networkInterfaces/delete"),
        other("Microsoft.Network/networkInterfaces/join/action"),
        other("Microsoft.Network/networkInterfaces/write")}});
  needs.push_back(
      {settings.get("subnet"),
       {other(kReadPermissions), other("Microsoft.Network/virtualNetworks/subnets/join/action")}});
  if (const auto definition = image_definition_id(source); definition.empty()) {
    needs.push_back(
        {settings.get("image"), {other(kReadPermissions), other("Microsoft.Compute/images/read")}});
  } else {
    needs.push_back(
        {definition, {other(kReadPermissions), other("Microsoft.Compute/galleries/images/read")}});
    needs.push_back(
        {settings.get("image"), {other("Microsoft.Compute/galleries/images/versions/read")}});
  }
  if (settings.has("availability_set")) {
    needs.push_back({availability_set_id(subscription, source),
                     {other("Microsoft.Compute/availabilitySets/read"),
                      other("Microsoft.Compute/availabilitySets/write")}});
  }
  return needs;
}

Policy role_policy(const CloudContext& cloud, const std::vector<Source>& sources) {
  std::map<std::vector<std::string>, std::set<std::string>> scopes_by_actions;
  for (const auto& source : sources) {
    for (const auto& need : needs_of(cloud.config.settings.get("subscription"), source)) {
      std::vector<std::string> actions;
      actions.reserve(need.actions.size());
      for (const auto& action : need.actions) actions.push_back(action.name);
      scopes_by_actions[actions].insert(need.scope);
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
