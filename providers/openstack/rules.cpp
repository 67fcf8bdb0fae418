#include "providers/openstack/rules.h"

#include "capacity/text.h"
#include "providers/shared/terraform_text.h"

namespace capacity::openstack {
namespace {

constexpr const char* kCredentialTerraform =
    R"(resource "openstack_identity_application_credential_v3" "slurm_capacity" {{
  name  = {}
  roles = ["member"]
{}}}

output "slurm_capacity_credential_id" {{
  value = openstack_identity_application_credential_v3.slurm_capacity.id
}}

output "slurm_capacity_credential_secret" {{
  value     = openstack_identity_application_credential_v3.slurm_capacity.secret
  sensitive = true
}}
)";

constexpr const char* kRuleTerraform = R"(
  access_rules {{
    service = "compute"
    method  = "{}"
    path    = {}
  }}
)";

}  // namespace

std::string compute_path(const Settings& cloud) {
  const auto path = cloud.get<std::string>("compute_path", "/v2.1");
  return path.substr(0, path.find_last_not_of('/') + 1);
}

std::set<Rule> rules_for(const Source& source, const std::string& compute_path) {
  std::set<Rule> rules;
  const auto add = [&](const char* method, const std::string& path) {
    rules.insert({compute_path + path, method});
  };
  for (const auto& id : source.settings.get<std::vector<std::string>>("servers")) {
    add("GET", "/servers/" + id);
    add("POST", "/servers/" + id + "/action");
    add("GET", "/servers/" + id + "/os-instance-actions/*");
  }
  if (source.traits.fixed_names) return rules;
  add("POST", "/servers");
  add("GET", "/servers/*");
  add("DELETE", "/servers/*");
  add("GET", "/flavors/" + source.settings.get("flavor"));
  add("GET", "/limits");
  return rules;
}

bool covers(const std::string& pattern, const std::string& path) {
  const auto have = split(pattern, '/');
  const auto need = split(path, '/');
  for (std::size_t at = 0; at < have.size() && at < need.size(); ++at) {
    if (have[at] == "**") return true;
    if (have[at] != need[at] && have[at] != "*" && !have[at].starts_with('{')) return false;
  }
  return have.size() == need.size();
}

Policy policy_for(const CloudContext& cloud, const std::vector<Source>& sources) {
  std::set<Rule> rules;
  for (const auto& source : sources)
    rules.merge(rules_for(source, compute_path(cloud.config.settings)));
  auto json = Json::array();
  std::string blocks;
  for (const auto& rule : rules) {
    json.push_back({{"service", "compute"}, {"method", rule.method}, {"path", rule.path}});
    blocks += fmt::format(kRuleTerraform, rule.method, hcl_string(rule.path));
  }
  const auto name = "slurm-capacity-" + cloud.install_id;
  Policy policy{
      .json = dump_json(json, 2),
      .terraform = fmt::format(kCredentialTerraform, hcl_string(name), blocks),
      .notes = {fmt::format("Save the JSON as rules.json, and run openstack application credential "
                            "create {} --role member --access-rules rules.json.",
                            name),
                fmt::format("The rules take the compute URL's path to be {}; if openstack catalog "
                            "show compute has another, set compute_path.",
                            compute_path(cloud.config.settings))}};
  if (std::ranges::any_of(sources, [](const Source& s) { return s.traits.fixed_names; })) {
    policy.notes.emplace_back(
        "No rule can limit a server's actions: the credential can also rebuild, snapshot or "
        "force-delete the listed servers.");
  }
  if (std::ranges::any_of(sources, [](const Source& s) { return !s.traits.fixed_names; })) {
    policy.notes.emplace_back(
        "The credential can read and delete every server in the project, so keep nothing else "
        "there.");
  }
  return policy;
}

}  // namespace capacity::openstack
