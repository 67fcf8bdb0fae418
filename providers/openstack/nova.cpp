#include "providers/openstack/nova.h"

#include "providers/openstack/clouds_yaml.h"
#include "providers/shared/nova_words.h"

namespace capacity::openstack {
namespace {

using Kind = CloudError::Kind;

// A schema error quotes the value that holds the mistake, which may be or contain user data.
std::string without_quoted_value(const std::string& words) {
  const auto value = words.find(" Value: ");
  if (!words.starts_with("Invalid input for field") || value == std::string::npos) return words;
  const auto unknown = words.rfind(" Additional properties are not allowed");
  return words.substr(0, value) + (unknown == std::string::npos ? "" : words.substr(unknown));
}

// Keystone and Nova both wrap the message in one member, whose name varies.
CloudError error_of(const HttpResponse& response) {
  const auto body = json_or_null(response.body);
  auto words = body.empty() ? "" : without_quoted_value(text_at(body.front(), "message"));
  const int status = response.status;
  const auto kind = status == 413 || status == 429                    ? Kind::kThrottled
                    : status == 409 && words.ends_with("is locked")   ? Kind::kPermanent
                    : status == 408 || status == 409 || status >= 500 ? Kind::kUnknown
                                                                      : Kind::kPermanent;
  if (words.starts_with("Multiple possible networks"))
    words += " To do so, set the source's networks.";
  return {shortage_in_nova_words(words).value_or(kind),
          one_line(fmt::format("HTTP {}{}{}", status, words.empty() ? "" : ": ", words))};
}

CloudResult<HttpResponse> accepted(const HttpResponse& response) {
  if (response.ok()) return response;
  return tl::unexpected(error_of(response));
}

CloudResult<Json> body_of(const HttpResponse& response) {
  if (!response.ok()) return tl::unexpected(error_of(response));
  auto body = json_or_null(response.body);
  if (!body.is_object()) return cloud_error(Kind::kUnknown, "the reply is not JSON");
  return body;
}

// A proxy's own 404 says nothing about the server.
bool says_not_found(const CloudResult<HttpResponse>& response) {
  return response && response->status == 404 &&
         json_or_null(response->body).contains("itemNotFound");
}

Result<std::string> compute_url_in(const Json& catalog, const Login& login) {
  std::map<std::string, std::string> by_region;
  for (const auto& service : catalog) {
    if (text_at(service, "type") != "compute") continue;
    for (const auto& endpoint : json_at(service, "endpoints")) {
      if (text_at(endpoint, "interface") != login.interface) continue;
      by_region[text_at(endpoint, "region_id")] = text_at(endpoint, "url");
    }
  }
  const auto found = login.region.empty() && by_region.size() == 1 ? by_region.begin()
                                                                   : by_region.find(login.region);
  if (found != by_region.end())
    return found->second.substr(0, found->second.find_last_not_of('/') + 1);
  std::vector<std::string> regions;
  regions.reserve(by_region.size());
  for (const auto& entry : by_region) regions.push_back(entry.first);
  return fail("the regions with a {} compute endpoint are: {}; correct region_name or interface",
              one_line(login.interface), regions.empty() ? "none" : one_line(join(regions, ", ")));
}

CloudResult<Expiring<Session>> open_session(const Settings& cloud, Time now) {
  const auto path = cloud.get("credentials");
  const auto login = read_clouds_yaml(path, cloud.get("entry"));
  if (!login) return cloud_error(Kind::kAuth, login.error());
  const auto http = std::make_shared<HttpClient>(cloud.get("ca_file", login->ca_file));
  const Json identity = {
      {"methods", Json::array({"application_credential"})},
      {"application_credential", {{"id", login->id}, {"secret", login->secret}}}};
  const auto response = http->send({.method = "POST",
                                    .url = login->auth_url + "/auth/tokens",
                                    .headers = {"Content-Type: application/json"},
                                    .body = dump_json({{"auth", {{"identity", identity}}}})});
  if (!response) return tl::unexpected(response.error());
  // Keystone's own words may quote what we sent, which is the secret if the two were swapped.
  if (response->status == 400 || response->status == 401 || response->status == 404) {
    return cloud_error(
        Kind::kAuth,
        fmt::format("Keystone refused the credential in {}: {}", path,
                    response->status == 401 ? "its secret is wrong, or it has expired"
                                            : "its id or auth_url is wrong, or it was deleted"));
  }
  const auto body = body_of(*response);
  if (!body) return tl::unexpected(body.error());
  const auto& token = json_at(*body, "token");
  const auto url = compute_url_in(json_at(token, "catalog"), *login);
  if (!url) return cloud_error(Kind::kAuth, fmt::format("{}: {}", path, url.error()));
  // The time has no zone when the credential ends before the token would.
  auto expires = text_at(token, "expires_at");
  if (!expires.ends_with('Z')) expires += 'Z';
  return Expiring<Session>{{http, response->header("X-Subject-Token"), *url,
                            json_at(token, "application_credential"), json_at(token, "roles")},
                           parse_time(expires).value_or(now + 10min)};
}

}  // namespace

Nova::Nova(CloudContext context)
    : context_(std::move(context)),
      sessions_(context_.now, [this] { return open_session(context_.config.settings, now()); }) {}

CloudResult<HttpResponse> Nova::send(const std::string& method, const std::string& path,
                                     const Json& body) {
  for (int logins = 0; logins < 2; ++logins) {
    if (logins > 0) sessions_.forget();
    const auto session = sessions_.get();
    if (!session) return tl::unexpected(session.error());
    auto response = session->http->send(
        {.method = method,
         .url = session->compute_url + path,
         .headers = {"X-Auth-Token: " + session->token, "OpenStack-API-Version: compute 2.73",
                     "Accept: application/json", "Content-Type: application/json"},
         .body = body.is_null() ? "" : dump_json(body)});
    // A call that no rule allows gets the same answer as an expired token.
    if (!response || response->status != 401) return response;
  }
  return cloud_error(
      Kind::kAuth, fmt::format("the secret is good, but Nova refuses {} {}: no access rule allows "
                               "it, or the cloud does not support access rules",
                               method, path.substr(0, path.find('?'))));
}

CloudResult<Json> Nova::get(const std::string& path) { return send("GET", path).and_then(body_of); }

CloudResult<std::optional<Json>> Nova::find(const std::string& path) {
  const auto response = send("GET", path);
  if (says_not_found(response)) return std::nullopt;
  return response.and_then(body_of).map([](const Json& body) { return std::optional(body); });
}

CloudResult<std::string> Nova::post(const std::string& path, const Json& body) {
  return send("POST", path, body).and_then(accepted).map([](const HttpResponse& response) {
    return response.header("X-OpenStack-Request-Id");
  });
}

CloudResult<> Nova::create_servers(const Json& body) {
  const auto response = send("POST", "/servers", body);
  if (!response) return tl::unexpected(response.error());
  if (response->ok()) return {};
  auto error = error_of(*response);
  // Elsewhere a conflict is with a server's passing state. Here it is a refusal, and made nothing.
  if (response->status == 409 && error.kind == Kind::kUnknown) error.kind = Kind::kPermanent;
  return tl::unexpected(error);
}

CloudResult<> Nova::remove(const std::string& path) {
  const auto response = send("DELETE", path);
  if (says_not_found(response)) return {};
  return response.and_then(accepted).map([](const HttpResponse&) {});
}

}  // namespace capacity::openstack
