#include "providers/azure/checks.h"

#include <fnmatch.h>
#include <algorithm>

#include "providers/azure/grant.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {
namespace {

using Level = Finding::Level;

bool allows(const std::vector<Json>& permissions, const std::string& action) {
  const auto any_matches = [&](const Json& patterns) {
    return std::any_of(patterns.begin(), patterns.end(), [&](const Json& pattern) {
      return fnmatch(text_at(pattern).c_str(), action.c_str(), FNM_CASEFOLD) == 0;
    });
  };
  return std::ranges::any_of(permissions, [&](const Json& permission) {
    return any_matches(json_at(permission, "actions")) &&
           !any_matches(json_at(permission, "notActions"));
  });
}

Finding refused(const CloudError& error, const std::string& apply_policy) {
  if (error.kind == CloudError::Kind::kAuth) {
    return {Level::kError, error.message,
            "the secret is missing, wrong or expired; check credentials"};
  }
  if (error.message.starts_with("AuthorizationFailed")) {
    return {Level::kError, error.message,
            "signing in works but no role allows this; " + apply_policy};
  }
  return {Level::kError, error.message, "check subscription, resource_group and the endpoints"};
}

void check_permissions(Api& api, const Fleet& fleet, const std::string& apply_policy,
                       std::vector<Finding>& findings) {
  // Reading them needs a right of its own, which the role gives only within the group. One listed
  // VM stands for the rest.
  const auto needs = needs_of(api.subscription(), fleet.source());
  const auto scope = fleet.is_listed() ? fleet.vm_path(fleet.listed().front()) : fleet.group_path();
  const auto held =
      api.list(scope + "/providers/Microsoft.Authorization/permissions?api-version=2022-04-01");
  if (!held) return findings.push_back(refused(held.error(), apply_policy));
  for (const auto& action : needs.at(1).actions) {
    if (allows(*held, action)) continue;
    findings.push_back(
        {Level::kError, fmt::format("no role allows {} on {}", action, scope), apply_policy});
  }
  for (const char* action : {"Microsoft.Compute/virtualMachines/runCommand/action",
                             "Microsoft.Authorization/roleAssignments/write"}) {
    if (!allows(*held, action)) continue;
    findings.push_back({Level::kWarning,
                        fmt::format("this identity has more than it needs, such as {}", action),
                        "remove its other roles, and " + apply_policy});
    return;
  }
}

void check_listed(const Fleet& fleet, const std::map<std::string, Vm>& vms,
                  std::vector<Finding>& findings) {
  for (const auto& name : fleet.listed()) {
    const auto vm = vms.find(name);
    if (vm == vms.end() || !vm->second.exists) {
      findings.push_back(
          {Level::kError, "the resource group has no VM " + name, "create it, or correct vms"});
    } else if (vm->second.power == "stopped") {
      findings.push_back({Level::kWarning, name + " is stopped, and so still billed",
                          "start the broker, which deallocates it"});
    }
  }
}

}  // namespace

std::vector<Finding> check_source(Api& api, Fleet& fleet, const std::string& cloud) {
  const auto apply_policy = fmt::format("assign what `scapacity policy {}` prints", cloud);
  const auto vms = fleet.list();
  if (!vms) return {refused(vms.error(), apply_policy)};
  std::vector<Finding> findings;
  check_listed(fleet, *vms, findings);
  if (std::ranges::count(findings, Level::kError, &Finding::level) == 0) {
    check_permissions(api, fleet, apply_policy, findings);
  }
  if (std::ranges::count(findings, Level::kError, &Finding::level) == 0) {
    findings.push_back(
        {Level::kOk, fleet.is_listed()
                         ? "its VMs can be started, and deallocated to stop their bill"
                         : "VMs can be created, and deleted with their disks"});
  }
  return findings;
}

}  // namespace capacity::azure
