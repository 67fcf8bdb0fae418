#include "providers/gce/api.h"

#include "providers/gce/credentials.h"
#include "providers/gce/errors.h"

namespace capacity::gce {
namespace {

constexpr const char* kComputeEndpoint = "https://compute.googleapis.com/compute/v1/";
constexpr const char* kResourceManagerEndpoint = "https://cloudresourcemanager.googleapis.com/v1/";

std::string endpoint_in(const Settings& cloud, const std::string& key, const char* fallback) {
  auto url = cloud.get<std::string>(key, fallback);
  if (!url.ends_with('/')) url += '/';
  return url;
}

CloudResult<Json> body_of(const HttpResponse& response) {
  if (!response.ok()) return tl::unexpected(error_of(response));
  auto body = json_or_null(response.body);
  // A proxy's own page must not read as an empty list.
  if (!body.is_object()) return cloud_error(CloudError::Kind::kUnknown, "the reply is not JSON");
  return body;
}

CloudResult<std::string> operation_of(const CloudResult<HttpResponse>& response, int needless) {
  if (response && response->status == needless) return "";
  return response.and_then(body_of).map(operation_path);
}

}  // namespace

std::string last_part(const std::string& link) { return link.substr(link.rfind('/') + 1); }

std::string operation_path(const Json& operation) {
  const auto zone = last_part(text_at(operation, "zone"));
  return fmt::format("{}/operations/{}", zone.empty() ? "global" : "zones/" + url_encode(zone),
                     url_encode(text_at(operation, "name")));
}

Api::Api(CloudContext context)
    : context_(std::move(context)),
      endpoint_(endpoint_in(context_.config.settings, "endpoint", kComputeEndpoint)),
      http_(context_.config.settings.get("ca_file")),
      tokens_(context_.now,
              [this] { return fetch_token(http_, context_.config.settings, now()); }) {}

CloudResult<> Api::log_in() {
  return tokens_.get().map([](const std::string&) {});
}

CloudResult<HttpResponse> Api::send(const std::string& method, const std::string& path,
                                    const Json& body) {
  const auto own = "projects/" + url_encode(project()) + "/";
  return send_to(method, endpoint_ + (path.starts_with("projects/") ? "" : own) + path, body);
}

CloudResult<std::set<std::string>> Api::test_permissions(const std::vector<std::string>& names) {
  const auto& cloud = context_.config;
  // A site that has its own way to Google must not have its token sent by another.
  if (endpoint_ != kComputeEndpoint && !cloud.settings.has("resource_manager_endpoint")) {
    return cloud_error(CloudError::Kind::kPermanent,
                       fmt::format("[cloud.{}] sets endpoint, so set resource_manager_endpoint as "
                                   "well for its rights to be checked",
                                   cloud.name));
  }
  const auto url = fmt::format(
      "{}projects/{}:testIamPermissions",
      endpoint_in(cloud.settings, "resource_manager_endpoint", kResourceManagerEndpoint),
      url_encode(project()));
  const auto response = send_to("POST", url, {{"permissions", names}});
  auto reply = response.and_then(body_of);
  if (reply) {
    std::set<std::string> held;
    for (const auto& name : json_at(*reply, "permissions")) held.insert(text_at(name));
    return held;
  }
  if (response && response->status == 403 && reply.error().kind == CloudError::Kind::kPermanent) {
    reply.error().message +=
        " (check project, and run gcloud services enable "
        "cloudresourcemanager.googleapis.com in the account's own project)";
  }
  return tl::unexpected(reply.error());
}

CloudResult<HttpResponse> Api::send_to(const std::string& method, const std::string& url,
                                       const Json& body) {
  // Each change that we ask for has a request id, or is harmless to repeat.
  HttpRequest request{.method = method,
                      .url = url,
                      .body = body.is_null() ? "" : dump_json(body),
                      .repeatable = true};
  const auto with_token = [&](const std::string& token) {
    request.headers = {"Authorization: Bearer " + token, "Content-Type: application/json"};
    return http_.send(request);
  };
  auto response = tokens_.get().and_then(with_token);
  if (!response || response->status != 401) return response;
  tokens_.forget();
  return tokens_.get().and_then(with_token);
}

CloudResult<std::optional<Json>> Api::find(const std::string& path) {
  const auto response = send("GET", path);
  if (response && response->status == 404) return std::nullopt;
  return response.and_then(body_of).map([](const Json& body) { return std::optional(body); });
}

CloudResult<std::vector<Json>> Api::list(const std::string& path, FormFields query) {
  std::vector<Json> items;
  query.emplace_back("maxResults", "500");
  const auto first_page = path + "?" + form_encode(query);
  for (auto target = first_page;;) {
    const auto page = send("GET", target).and_then(body_of);
    if (!page) return tl::unexpected(page.error());
    for (const auto& item : json_at(*page, "items")) items.push_back(item);
    const auto token = text_at(*page, "nextPageToken");
    if (token.empty()) return items;
    target = first_page + "&pageToken=" + url_encode(token);
  }
}

CloudResult<Json> Api::post(const std::string& path, const Json& body) {
  return send("POST", path, body).and_then(body_of);
}

CloudResult<std::string> Api::create(const std::string& path, const Json& body,
                                     const std::string& request_id) {
  return operation_of(send("POST", path + "?requestId=" + request_id, body), 409);
}

CloudResult<std::string> Api::remove(const std::string& path) {
  return operation_of(send("DELETE", path), 404);
}

}  // namespace capacity::gce
