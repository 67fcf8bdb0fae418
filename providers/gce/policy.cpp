#include "providers/gce/policy.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "providers/gce/permissions.h"
#include "providers/shared/terraform_text.h"

namespace capacity::gce {
namespace {

std::set<std::string> permissions_for(const std::vector<Source>& sources) {
  std::set<std::string> permissions;
  for (const auto& source : sources) {
    for (const auto& permission : permissions_of(source)) permissions.insert(permission.name);
  }
  return permissions;
}

constexpr const char* kRoleTerraform = R"(variable "broker_service_account" {{
  description = "The email of the service account that the broker uses"
  type        = string
}}

variable "node_service_accounts" {{
  description = "The emails of the service accounts in the sources' instance templates"
  type        = set(string)
}}

resource "google_project_iam_custom_role" "slurm_capacity" {{
  project     = {project}
  role_id     = {role}
  title       = {title}
  permissions = [
{permissions}  ]
}}

resource "google_project_iam_member" "slurm_capacity" {{
  project = {project}
  role    = google_project_iam_custom_role.slurm_capacity.name
  member  = "serviceAccount:${{var.broker_service_account}}"
}}

resource "google_service_account_iam_member" "slurm_capacity" {{
  for_each           = var.node_service_accounts
  service_account_id = "projects/-/serviceAccounts/${{each.value}}"
  role               = "roles/iam.serviceAccountUser"
  member             = "serviceAccount:${{var.broker_service_account}}"
}}
)";

}  // namespace

Policy policy_for(const CloudContext& cloud, const std::vector<Source>& sources) {
  const auto permissions = permissions_for(sources);
  const auto project = cloud.config.settings.get("project");
  const auto title = "slurm-capacity " + cloud.install_id;
  auto role =
      fmt::format("slurm_capacity_{}_{}", cloud.install_id, cloud.config.name).substr(0, 64);
  std::ranges::replace(role, '-', '_');
  std::string lines;
  for (const auto& permission : permissions) lines += fmt::format("    \"{}\",\n", permission);
  return {.json = dump_json(
              {{"title", title}, {"stage", "GA"}, {"includedPermissions", permissions}}, 2),
          .terraform =
              fmt::format(kRoleTerraform, fmt::arg("project", hcl_string(project)),
                          fmt::arg("role", hcl_string(role)), fmt::arg("title", hcl_string(title)),
                          fmt::arg("permissions", lines)),
          .notes = {
              fmt::format("Save the JSON as role.json, run gcloud iam roles create {} --project={} "
                          "--file=role.json, and grant the role to the broker's service account.",
                          role, project),
              "That account also needs roles/iam.serviceAccountUser on the service account in "
              "each template, and the use of any image, subnet or reservation in another project.",
              "Enable cloudresourcemanager.googleapis.com, so that the broker can ask which of "
              "these it holds.",
              "The role reaches every machine in the project, so give the cluster its own."}};
}

}  // namespace capacity::gce
