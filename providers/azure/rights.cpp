#include "providers/azure/rights.h"

#include <fnmatch.h>
#include <algorithm>

#include "providers/azure/grant.h"
#include "providers/azure/ids.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {

// One role's exceptions take nothing from what another allows.
bool Permissions::allow(const std::string& action) const {
  const auto any_matches = [&](const Json& patterns) {
    return std::any_of(patterns.begin(), patterns.end(), [&](const Json& pattern) {
      return fnmatch(text_at(pattern).c_str(), action.c_str(), FNM_CASEFOLD) == 0;
    });
  };
  return std::ranges::any_of(roles, [&](const Json& role) {
    return any_matches(json_at(role, "actions")) && !any_matches(json_at(role, "notActions"));
  });
}

CloudResult<Permissions> permissions_on(Api& api, const std::string& scope) {
  auto roles = api.list(path_of(scope) +
                        "/providers/Microsoft.Authorization/permissions?api-version=2022-04-01");
  if (roles) return Permissions{std::move(*roles)};
  // Reading them takes a right of its own, and a scope that exists.
  if (roles.error().kind == CloudError::Kind::kPermanent) return Permissions{};
  return tl::unexpected(roles.error());
}

CloudResult<std::vector<Right>> rights_of(Api& api, Fleet& fleet) {
  const auto group = group_id(api.subscription(), fleet.source());
  std::map<std::string, Permissions> by_scope;
  std::vector<Right> rights;
  for (const auto& need : needs_of(api.subscription(), fleet.source())) {
    if (!by_scope.contains(need.scope)) {
      auto permissions = permissions_on(api, need.scope);
      if (!permissions) return tl::unexpected(permissions.error());
      by_scope[need.scope] = std::move(*permissions);
    }
    const auto& permissions = by_scope[need.scope];
    if (permissions.roles.empty()) continue;
    const auto resource = need.scope.substr(need.scope.rfind('/') + 1);
    const auto held = [&](const Action& action) { return permissions.allow(action.name); };
    if (fleet.is_listed() && need.scope != group && !std::ranges::all_of(need.actions, held)) {
      // A VM's role assignments are deleted with it, and it then needs no release.
      Vm vm;
      if (auto read = fleet.refresh(resource, vm); !read) return tl::unexpected(read.error());
      if (!vm.exists) continue;
    }
    for (const auto& action : need.actions) {
      if (action.name == kReadPermissions) continue;  // the answer itself has shown it
      rights.push_back(
          {need.scope == group ? action.name : fmt::format("{} on {}", action.name, resource),
           action.releases, held(action)});
    }
  }
  std::stable_partition(rights.begin(), rights.end(), [](const Right& r) { return r.releases; });
  return rights;
}

}  // namespace capacity::azure
