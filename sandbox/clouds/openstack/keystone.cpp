#include "sandbox/clouds/openstack/keystone.h"

#include <fnmatch.h>
#include <stdexcept>

#include "system/files.h"

namespace capacity::standins::openstack {
namespace {

WireReply keystone_error(int code, const std::string& title, const std::string& message) {
  return {code, Json{{"error", {{"code", code}, {"title", title}, {"message", message}}}}.dump()};
}

Json endpoint(const std::string& region, const std::string& interface, const std::string& url) {
  return {{"region_id", region}, {"interface", interface}, {"url", url}};
}

}  // namespace

bool path_matches(const std::string& pattern, const std::string& path) {
  const int flags = pattern.find("**") == std::string::npos ? FNM_PATHNAME : 0;
  return fnmatch(pattern.c_str(), path.c_str(), flags) == 0;
}

Keystone::Keystone(const World& world, std::string compute_path)
    : world_(world),
      compute_path_(std::move(compute_path)),
      file_(world.options.directory / "clouds.yaml") {
  const auto written =
      write_file(file_,
                 fmt::format(R"(clouds:
  "{}":
    auth_type: v3applicationcredential
    auth:
      auth_url: {}/v3
      application_credential_id: "{}"
      application_credential_secret: "{}"
    region_name: RegionOne
)",
                             world.options.cloud.settings.get<std::string>("entry", "openstack"),
                             world.url, id_, secret_),
                 0600);
  if (!written) throw std::runtime_error(written.error());
}

WireReply Keystone::unauthorized() {
  return keystone_error(401, "Unauthorized", "The request you have made requires authentication.");
}

WireReply Keystone::issue_token(const WireRequest& request) {
  const auto auth = Json::parse(request.body).at("auth");
  const auto& identity = auth.at("identity");
  if (identity.at("methods") != Json::array({"application_credential"}) || auth.contains("scope")) {
    return unauthorized();
  }
  const auto& given = identity.at("application_credential");
  if (const std::string id = given.at("id"); id != id_) {
    return keystone_error(404, "Not Found", "Could not find Application Credential: " + id + ".");
  }
  if (given.at("secret") != secret_) return unauthorized();

  const auto token = "gAAAAA" + random_hex(96);
  const auto expires = tokens_[token] = world_.now() + 1h;
  Json credential = {{"id", id_}, {"restricted", true}};
  if (!rules_.empty()) credential["access_rules"] = rules_;
  const Json compute = {{"type", "compute"},
                        {"endpoints",
                         {endpoint("RegionOne", "internal", world_.url + "/internal"),
                          endpoint("RegionOne", "public", world_.url + compute_path_),
                          endpoint("RegionTwo", "public", world_.url + "/elsewhere")}}};
  const Json body = {{"expires_at", format_time(expires).insert(19, ".000000")},
                     {"roles", Json::array({{{"name", "member"}}})},
                     {"catalog", Json::array({compute})},
                     {"application_credential", credential}};
  return {
      .status = 201, .body = Json{{"token", body}}.dump(), .headers = {{"X-Subject-Token", token}}};
}

bool Keystone::admits(const WireRequest& request) {
  const auto token = tokens_.find(field(request.headers, "x-auth-token"));
  if (token == tokens_.end() || token->second <= world_.now()) return false;
  for (const auto& rule : rules_) {
    if (rule.at("service") == "compute" && rule.at("method") == request.method &&
        path_matches(rule.at("path"), request.path)) {
      used_.insert(rule);
      return true;
    }
  }
  return rules_.empty();
}

std::string Keystone::unused_rules() const {
  std::string lines;
  for (const auto& rule : rules_) {
    if (!used_.contains(rule)) lines += rule.dump() + "\n";
  }
  return lines;
}

}  // namespace capacity::standins::openstack
