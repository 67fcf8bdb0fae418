#include "providers/terraform/access.h"

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"
#include "providers/shared/terraform_text.h"

namespace capacity::terraform {
namespace {

constexpr const char* kTeamTerraform = R"(variable "broker_team_id" {{
  description = "A team that has no other access, and whose token the broker uses"
  type        = string
}}

resource "tfe_team_access" "slurm_capacity" {{
  team_id      = var.broker_team_id
  workspace_id = {workspace}
  permissions {{
    runs              = "apply"
    variables         = "write"
    state_versions    = "{state}"
    sentinel_mocks    = "none"
    workspace_locking = false
    run_tasks         = false
  }}
}}
)";

Finding refused(const CloudError& error, const std::string& apply_policy) {
  std::string fix = "correct the workspace, or the cloud's endpoint";
  if (error.kind == CloudError::Kind::kAuth) {
    fix = "the token is missing, wrong or expired; check credentials";
  } else if (error.message.starts_with("HTTP 404")) {
    fix = "the token is right, but the workspace's id is wrong or a rule refuses this; " +
          apply_policy;
  }
  return {Finding::Level::kError, error.message, fix};
}

void check_breadth(Api& api, const Json& workspace, const std::string& apply_policy,
                   std::vector<Finding>& findings) {
  const auto& may = json_at(workspace, "data", "attributes", "permissions");
  const auto name = text_at(workspace, "data", "relationships", "organization", "data", "id");
  const auto organization = api.call("GET", "/organizations/" + url_encode(name)).value_or(Json());
  const bool owner =
      json_at(organization, "data", "attributes", "permissions", "can-update") == true;
  if (owner || json_at(may, "can-update") == true) {
    findings.push_back({Finding::Level::kWarning,
                        owner ? "the token is an owner's, and can do anything in " + name
                              : "the token can administer the workspace",
                        "use the token of a team of its own, and " + apply_policy});
  }
}

void check_variable_sets(Workspace& workspace, std::vector<Finding>& findings) {
  const auto sets = sets_with(workspace.api(), workspace.path(), workspace.variable_name());
  if (!sets) {
    return findings.push_back(
        {Finding::Level::kWarning, "cannot read the variable sets: " + sets.error().message,
         "make sure that none with priority has " + workspace.variable_name()});
  }
  for (const auto& set : *sets) {
    if (!set.priority) continue;
    findings.push_back(
        {Finding::Level::kError,
         fmt::format("the variable set {} has priority, so no change of {} has any effect",
                     set.name, workspace.variable_name()),
         "take that variable out of the set"});
  }
}

}  // namespace

CloudResult<std::vector<Right>> workspace_rights(Workspace& workspace) {
  return workspace.api().call("GET", workspace.path()).map([](const Json& description) {
    std::vector<Right> rights;
    // Removing an instance takes the same calls as making one.
    for (const char* name : {"can-queue-apply", "can-update-variable"}) {
      const auto& held = json_at(description, "data", "attributes", "permissions", name);
      if (held.is_boolean()) rights.push_back({name, true, held == true});
    }
    return rights;
  });
}

Policy team_policy(const CloudContext& cloud) {
  const auto& settings = cloud.config.settings;
  const char* state = settings.has("addresses_output") ? "read-outputs" : "none";
  Json data = {{"type", "team-workspaces"}};
  data["attributes"] = {{"access", "custom"},       {"runs", "apply"},
                        {"variables", "write"},     {"state-versions", state},
                        {"sentinel-mocks", "none"}, {"workspace-locking", false},
                        {"run-tasks", false}};
  data["relationships"]["workspace"]["data"] = {{"type", "workspaces"},
                                                {"id", settings.get("workspace")}};
  data["relationships"]["team"]["data"] = {{"type", "teams"}, {"id", "TEAM_ID"}};
  return {
      .json = dump_json({{"data", data}}, 2),
      .terraform = fmt::format(kTeamTerraform, fmt::arg("state", state),
                               fmt::arg("workspace", hcl_string(settings.get("workspace")))),
      .notes = {"Make a team for the broker, put its id in place of TEAM_ID, POST the JSON to "
                "/api/v2/team-workspaces, and give the broker that team's token.",
                "Whoever can apply runs can set any variable and destroy the whole workspace."}};
}

std::vector<Finding> check_workspace(Workspace& workspace, const CloudContext& cloud,
                                     const std::vector<std::string>& listed) {
  using Level = Finding::Level;
  const auto apply_policy =
      fmt::format("grant what `scapacity policy {}` prints", cloud.config.name);
  const auto description = workspace.api().call("GET", workspace.path());
  if (!description) return {refused(description.error(), apply_policy)};
  const auto contents = workspace.read();
  if (!contents) return {refused(contents.error(), apply_policy)};
  const auto addresses = workspace.addresses({listed.begin(), listed.end()});
  if (!addresses) return {refused(addresses.error(), apply_policy)};

  std::vector<Finding> findings;
  check_breadth(workspace.api(), *description, apply_policy, findings);
  check_variable_sets(workspace, findings);
  if (!contents->unconfirmed_run.empty()) {
    findings.push_back({Level::kWarning,
                        contents->unconfirmed_run + " waits for someone to confirm or discard it",
                        "do either; until then no machine is made or removed"});
  }
  if (contents->locked_by_person) {
    findings.push_back({Level::kWarning, "someone has locked the workspace",
                        "unlock it; until then no machine is made or removed"});
  }
  if (contents->provisioners.empty()) {
    findings.push_back({Level::kWarning,
                        "the workspace has no provisioner to target, so each run applies all of it",
                        "keep it free of changes that are not meant to be applied"});
  }
  for (const auto& name : listed) {
    if (addresses->contains(name) || cloud.config.settings.has("addresses_output")) continue;
    findings.push_back({Level::kWarning, name + " does not resolve on this host",
                        "add it to /etc/hosts or DNS, or set addresses_output"});
  }
  findings.push_back(
      {Level::kOk, fmt::format("the variable {} names {}", workspace.variable_name(),
                               counted(std::ssize(contents->variable.names), "instance"))});
  return findings;
}

}  // namespace capacity::terraform
