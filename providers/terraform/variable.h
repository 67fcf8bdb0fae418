#pragma once

#include <string>
#include <vector>

#include "providers/terraform/api.h"

// The variable that names the instances. `workspace` is the workspace's path in the API.
namespace capacity::terraform {

struct Variable {
  std::string id;  // empty while only a variable set has it
  std::vector<std::string> names;
};

// A variable set that is applied to the workspace, and has the variable.
struct VariableSet {
  std::string name;
  bool priority = false;  // over the workspace's own variable, and over a run's
  Json value;
};

CloudResult<Variable> read_variable(Api& api, const std::string& workspace, const std::string& key);
// Sets the workspace's own variable, and never a set's, which other workspaces share.
CloudResult<> write_variable(Api& api, const std::string& workspace, const std::string& key,
                             const Variable& variable);
CloudResult<std::vector<VariableSet>> sets_with(Api& api, const std::string& workspace,
                                                const std::string& key);

}  // namespace capacity::terraform
