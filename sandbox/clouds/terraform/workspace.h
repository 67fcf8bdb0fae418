#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/service.h"

// A Magic Castle workspace: an instance exists while the last applied `pool` names it.
namespace capacity::standins::terraform {

struct Instance {
  std::string name;
  std::string source;  // empty for a stranger's
  std::string address;
  Time created;
  std::optional<Time> destroyed;
  bool tainted = false;  // its server is in ERROR, and stays in the state
};

struct Run {
  std::string id;
  std::vector<std::string> pool;
  std::vector<std::string> targets;
  bool auto_apply = false;
  std::string status = "pending";
  Time changed;
  bool polled = false;  // in its present status
  std::string log;

  bool ended() const;
};

// One that is applied to the workspace, and has a value for its variable.
struct VariableSet {
  std::string value;
  bool priority = false;
};

struct Workspace {
  static constexpr const char* kProvisioner =
      "terraform_data.deploy_puppetserver_files[\"puppet1\"]";

  const World& world;
  std::map<std::string, std::pair<Pool, Source>> sources;
  std::string variable = "[]";  // empty if the workspace has none of its own
  std::vector<VariableSet> variable_sets;
  bool structured_logs = false;
  std::vector<Instance> instances;  // destroyed ones too, for lists that lag
  std::deque<Run> runs;
  bool locked_by_person = false;
  std::string next_error;  // that the next apply fails with

  Instance* find(const std::string& name);
  // The first that has not ended, or null.
  Run* current_run();
  // What the API's lists show by now.
  std::vector<const Instance*> listed() const;
  void destroy(Instance& instance);
  // A run's status lasts a second, or until it has been asked for.
  void tick();

 private:
  void apply(Run& run);
  std::string create(const std::string& name);
  void log(Run& run, const std::string& message) const;
  void log_error(Run& run, const std::string& error, const std::string& address) const;
};

// "openstack_compute_instance_v2.instances[\"node1\"]"
std::string resource_of(const std::string& name);

}  // namespace capacity::standins::terraform
