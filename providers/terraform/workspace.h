#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "providers/terraform/api.h"
#include "providers/terraform/run_log.h"
#include "providers/terraform/variable.h"

namespace capacity::terraform {

struct Contents {
  bool locked = false;
  bool locked_by_person = false;
  std::string unconfirmed_run;  // that holds the lock until a person acts
  Variable variable;
  std::multimap<std::string, std::string> instances;  // their addresses in Terraform, by name
  std::vector<std::string> provisioners;
};

struct Run {
  std::string status;
  bool ended = false;
  bool needs_person = false;
  std::optional<CloudError> failure;
  RunLog log;  // read only if it failed
};

struct Change {
  Names add;
  Names remove;
  bool run = false;  // and not only the variable
  std::vector<std::string> targets;
};

struct Changed {
  bool busy = false;  // so nothing was done
  bool variable = false;
  std::string run;
  std::optional<CloudError> error;
};

// Puts back the "module." that the API leaves out of a resource's address.
std::string target_address(const std::string& address, const std::string& type);

// One workspace, whose variable all of its sources share. Safe to share between threads.
class Workspace {
 public:
  explicit Workspace(const Settings& settings);

  Api& api() { return api_; }
  const std::string& path() const { return path_; }
  const std::string& variable_name() const { return variable_name_; }

  // `runs` are those that have just been read, by id.
  CloudResult<Contents> read(const std::map<std::string, Run>& runs = {});
  CloudResult<Run> read_run(const std::string& id);
  // Those that are known, by name: from the configured output, or else from this host's resolver.
  CloudResult<std::map<std::string, std::string>> addresses(const Names& names);
  // Does nothing while a run is under way, so that changes gather for the next.
  Changed change(const Change& change);

 private:
  CloudResult<bool> needs_person(const std::string& id, const std::map<std::string, Run>& runs);
  CloudResult<bool> is_busy();
  CloudResult<> write(const Change& change, Changed& changed);

  Api api_;
  std::string id_;
  std::string path_;
  std::string variable_name_;
  std::string addresses_output_;
  std::mutex changing_;
  std::string last_run_;  // it may be pending, and not hold the workspace's lock yet
};

}  // namespace capacity::terraform
