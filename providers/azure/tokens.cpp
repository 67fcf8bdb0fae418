#include "providers/azure/tokens.h"

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"
#include "system/files.h"

namespace capacity::azure {
namespace {

HttpRequest identity_request(const Settings& settings, const std::string& audience) {
  FormFields query = {{"api-version", "2018-02-01"}, {"resource", audience + "/"}};
  if (settings.has("client_id")) query.emplace_back("client_id", settings.get("client_id"));
  return {.url = settings.get<std::string>("metadata_endpoint", "http://169.254.169.254") +
                 "/metadata/identity/oauth2/token?" + form_encode(query),
          .headers = {"Metadata: true"},
          .timeout = 10s};
}

HttpRequest principal_request(const Settings& settings, const Principal& principal,
                              const std::string& audience) {
  return {.method = "POST",
          .url = fmt::format(
              "{}/{}/oauth2/v2.0/token",
              settings.get<std::string>("login_endpoint", "https://login.microsoftonline.com"),
              url_encode(principal.tenant)),
          .headers = {"Content-Type: application/x-www-form-urlencoded"},
          .body = form_encode({{"grant_type", "client_credentials"},
                               {"client_id", principal.client_id},
                               {"client_secret", principal.secret},
                               {"scope", audience + "/.default"}}),
          .repeatable = true};
}

Result<HttpRequest> token_request(const Settings& settings, const std::string& audience) {
  const auto place = settings.get("credentials");
  if (place == "managed-identity") return identity_request(settings, audience);
  if (!place.starts_with('/')) {
    return fail("credentials must be \"managed-identity\" or a file's absolute path");
  }
  const auto text = read_secret_file(place);
  if (!text) return tl::unexpected(text.error());
  const auto principal = parse_principal(*text);
  if (!principal) return fail("{}: {}", place, principal.error());
  return principal_request(settings, *principal, audience);
}

}  // namespace

Result<Principal> parse_principal(const std::string& text) {
  const auto json = json_or_null(text);
  const auto either = [&](const char* name, const char* other) {
    return json.contains(name) ? text_at(json, name) : text_at(json, other);
  };
  const Principal principal{either("tenant", "tenantId"), either("appId", "clientId"),
                            either("password", "clientSecret")};
  if (principal.tenant.empty() || principal.client_id.empty() || principal.secret.empty()) {
    return fail(
        "it must be JSON in UTF-8 with appId, password and tenant, as `az ad sp "
        "create-for-rbac` prints it");
  }
  return principal;
}

CloudResult<Expiring<std::string>> fetch_token(const CloudContext& context, HttpClient& http,
                                               const std::string& audience) {
  using Kind = CloudError::Kind;
  const auto request = token_request(context.config.settings, audience);
  if (!request) return cloud_error(Kind::kAuth, request.error());
  const auto reply = http.send(*request);
  if (!reply) return tl::unexpected(reply.error());
  const auto json = json_or_null(reply->body);
  const auto token = text_at(json, "access_token");
  const auto lifetime = count_at(json, "expires_in");
  if (reply->ok() && !token.empty() && lifetime) {
    return Expiring<std::string>{token, context.now() + Seconds(*lifetime)};
  }
  const auto kind = reply->status == 429   ? Kind::kThrottled
                    : reply->status >= 500 ? Kind::kUnknown
                                           : Kind::kAuth;
  return cloud_error(
      kind, one_line(fmt::format("cannot sign in: HTTP {} {} {}", reply->status,
                                 text_at(json, "error"), text_at(json, "error_description"))));
}

}  // namespace capacity::azure
