#pragma once

#include <optional>

#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {

struct Route {
  const char* method;
  const char* pattern;  // after "projects/*/"; each * is one of Call::names
  const char* action;
  const char* permission;  // after "compute."
  Json (*answer)(Project& project, const Call& call);
};

// Null if there is none. Fills in the names from the path.
const Route* find_route(const WireRequest& request, std::vector<std::string>& names);

}  // namespace capacity::standins::gce
