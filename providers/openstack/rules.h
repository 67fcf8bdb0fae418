#pragma once

#include <set>
#include <string>
#include <vector>

#include "capacity/provider.h"

namespace capacity::openstack {

// A Keystone access rule for the compute service.
struct Rule {
  std::string path;
  std::string method;

  friend bool operator<(const Rule& a, const Rule& b) {
    return a.path == b.path ? a.method < b.method : a.path < b.path;
  }
};

// The path of the catalog's compute URL, with which every rule starts.
std::string compute_path(const Settings& cloud);
std::set<Rule> rules_for(const Source& source, const std::string& compute_path);
// Whether a rule with the path `pattern` allows all that one with `path` does.
bool covers(const std::string& pattern, const std::string& path);
Policy policy_for(const CloudContext& cloud, const std::vector<Source>& sources);

}  // namespace capacity::openstack
