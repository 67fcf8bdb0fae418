#include "providers/openstack/clouds_yaml.h"

#include <yaml-cpp/yaml.h>
#include <vector>

#include "capacity/text.h"
#include "system/files.h"

namespace capacity::openstack {
namespace {

// Null where yaml-cpp's own lookup would throw.
YAML::Node child(const YAML::Node& node, const std::string& key) {
  return node.IsMap() && node[key] ? node[key] : YAML::Node();
}

std::string scalar(const YAML::Node& node, const std::string& key) {
  return child(node, key).Scalar();
}

Result<YAML::Node> choose_entry(const YAML::Node& clouds, const std::string& entry) {
  if (!clouds.IsMap() || clouds.size() == 0) return fail("has no entry under clouds:");
  if (entry.empty() && clouds.size() == 1) return clouds.begin()->second;
  if (child(clouds, entry).IsMap()) return child(clouds, entry);
  std::vector<std::string> names;
  for (const auto& cloud : clouds) names.push_back(one_line(cloud.first.Scalar(), 40));
  return fail("has the entries {}; set entry to one of them", join(names, ", "));
}

Result<Login> login_in(const YAML::Node& cloud) {
  const auto auth = child(cloud, "auth");
  for (const auto* key :
       {"auth_url", "application_credential_id", "application_credential_secret"}) {
    if (!scalar(auth, key).empty()) continue;
    return fail(
        "has no auth.{}; it must hold an application credential, which openstack application "
        "credential create makes",
        key);
  }
  Login login{scalar(auth, "auth_url"),
              scalar(auth, "application_credential_id"),
              scalar(auth, "application_credential_secret"),
              scalar(cloud, "region_name"),
              scalar(cloud, "interface"),
              scalar(cloud, "cacert")};
  if (login.interface.empty()) login.interface = "public";
  if (login.auth_url.ends_with('/')) login.auth_url.pop_back();
  if (!login.auth_url.ends_with("/v3")) login.auth_url += "/v3";
  return login;
}

}  // namespace

Result<Login> read_clouds_yaml(const std::string& path, const std::string& entry) {
  const auto text = read_secret_file(path);
  if (!text) return fail("{}", text.error());
  try {
    return choose_entry(child(YAML::Load(*text), "clouds"), entry)
        .and_then(login_in)
        .map_error([&](const std::string& fault) { return fmt::format("{} {}", path, fault); });
  } catch (const YAML::Exception& error) {
    return fail("{}:{}: this is not YAML; check the indentation and quotes", path,
                error.mark.line + 1);
  }
}

}  // namespace capacity::openstack
