#pragma once

#include <vector>

#include "providers/terraform/workspace.h"

// What the token may do: the grant that we print, and the check of the one in use.
namespace capacity::terraform {

Policy team_policy(const CloudContext& cloud);
// As Provider::rights(), from what the workspace says of our token.
CloudResult<std::vector<Right>> workspace_rights(Workspace& workspace);
std::vector<Finding> check_workspace(Workspace& workspace, const CloudContext& cloud,
                                     const std::vector<std::string>& listed);

}  // namespace capacity::terraform
