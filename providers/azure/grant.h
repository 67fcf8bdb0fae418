#pragma once

#include <string>
#include <vector>

#include "capacity/provider.h"

namespace capacity::azure {

constexpr const char* kReadPermissions = "Microsoft.Authorization/permissions/read";

struct Action {
  std::string name;
  bool releases = false;  // as in Right
};

// The actions that a source needs on one scope.
struct Need {
  std::string scope;
  std::vector<Action> actions;
};

// First what it reads, and then what it changes.
std::vector<Need> needs_of(const std::string& subscription, const Source& source);
// One role for each set of actions, to be assigned at each of its assignable scopes.
Policy role_policy(const CloudContext& cloud, const std::vector<Source>& sources);

}  // namespace capacity::azure
