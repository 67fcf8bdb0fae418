#include "providers/ec2/sts.h"

#include "capacity/text.h"
#include "system/files.h"

namespace capacity::ec2 {
namespace {

using Kind = CloudError::Kind;

constexpr std::size_t kLargestToken = 64U << 10U;

Result<> check_role_arn(const Settings& settings, const char* key) {
  const auto arn = settings.get(key);
  if (arn.starts_with("arn:") && arn.find(":role/") != std::string::npos) return {};
  return fail("{} must be a role's ARN: arn:aws:iam::ACCOUNT:role/NAME", key);
}

HttpRequest role_request(const CloudContext& cloud, const std::string& action,
                         const std::string& role, FormFields fields) {
  fields.emplace_back("RoleArn", role);
  fields.emplace_back("RoleSessionName", ("slurm-capacity-" + cloud.install_id).substr(0, 64));
  // Every role allows an hour, and none allows more to a caller that is itself a role.
  fields.emplace_back("DurationSeconds", "3600");
  auto request = query_request(endpoint_of(cloud.config.settings, "sts_endpoint", "sts"),
                               "2011-06-15", action, std::move(fields));
  request.repeatable = true;
  // Every source of the cloud waits for this call.
  request.timeout = 10s;
  return request;
}

CloudResult<Expiring<Keys>> read_keys(const CloudResult<HttpResponse>& response,
                                      const std::string& action,
                                      const std::vector<std::string>& secrets, const char* fix) {
  const auto reply = response.and_then(
      [&](const HttpResponse& delivered) { return read_reply(delivered, action, secrets); });
  if (!reply) {
    const auto& [kind, words] = reply.error();
    // A lasting refusal is of the keys, and must not fail the order whose call needed them.
    if (kind == Kind::kThrottled || kind == Kind::kUnknown) {
      return cloud_error(kind, fmt::format("{} failed: {}", action, words));
    }
    return cloud_error(Kind::kAuth, fmt::format("{} failed; {}: {}", action, fix, words));
  }
  const auto issued =
      reply->document_element().child((action + "Result").c_str()).child("Credentials");
  const Keys keys{issued.child_value("AccessKeyId"), issued.child_value("SecretAccessKey"),
                  issued.child_value("SessionToken")};
  const auto expires = parse_time(issued.child_value("Expiration"));
  if (keys.id.empty() || keys.secret.empty() || !expires) {
    return cloud_error(Kind::kAuth,
                       "the reply to " + action + " holds no keys; check sts_endpoint");
  }
  return Expiring<Keys>{keys, *expires};
}

}  // namespace

Result<> check_role_keys(const Settings& settings) {
  const bool web = settings.get("credentials") == "web-identity";
  if (!web && (settings.has("web_identity_role") || settings.has("web_identity_token_file"))) {
    return fail(
        "web_identity_role and web_identity_token_file are for credentials = \"web-identity\"; set "
        "that, or remove them");
  }
  if (settings.has("external_id") && !settings.has("assume_role")) {
    return fail("external_id is for assume_role; set that, or remove it");
  }
  if (!web && !settings.has("assume_role")) return {};
  if (endpoint_of(settings, "sts_endpoint", "sts").empty()) {
    return fail("endpoint is set, so AWS's own STS is not called; set sts_endpoint too");
  }
  if (web && !settings.get("web_identity_token_file").starts_with('/')) {
    return fail("credentials = \"web-identity\" needs web_identity_token_file, an absolute path");
  }
  if (auto sound = check_role_arn(settings, "web_identity_role"); web && !sound) return sound;
  return settings.has("assume_role") ? check_role_arn(settings, "assume_role") : Result<>{};
}

CloudResult<Expiring<Keys>> assume_role(const CloudContext& cloud, HttpClient& http,
                                        const Keys& base) {
  const auto& settings = cloud.config.settings;
  const std::string action = "AssumeRole";
  FormFields fields;
  if (settings.has("external_id")) fields.emplace_back("ExternalId", settings.get("external_id"));
  const auto request =
      with_signature(role_request(cloud, action, settings.get("assume_role"), fields),
                     settings.get("region"), "sts", base);
  return read_keys(http.send(request), action, {base.session_token, settings.get("external_id")},
                   "check credentials, external_id and the trust policy of assume_role");
}

CloudResult<Expiring<Keys>> assume_web_identity(const CloudContext& cloud, HttpClient& http) {
  const auto& settings = cloud.config.settings;
  const std::string action = "AssumeRoleWithWebIdentity";
  const auto path = settings.get("web_identity_token_file");
  // Its mode is not checked, because the platform that issues the token chooses that.
  const auto text = read_file(path, kLargestToken);
  if (!text) return cloud_error(Kind::kAuth, "web_identity_token_file: " + text.error());
  const std::string token(trim(*text));
  if (token.empty()) {
    return cloud_error(Kind::kAuth, path + " is empty; it must hold the identity provider's token");
  }
  const auto request =
      role_request(cloud, action, settings.get("web_identity_role"), {{"WebIdentityToken", token}});
  return read_keys(http.send(request), action, {token},
                   "check that the token is fresh, and the trust policy of web_identity_role");
}

}  // namespace capacity::ec2
