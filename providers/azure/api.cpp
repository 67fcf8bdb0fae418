#include "providers/azure/api.h"

#include "providers/azure/tokens.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {
namespace {

// The cause is often nested under a general code.
CloudError refusal_in(const Json& error) {
  for (const auto& detail : json_at(error, "details")) {
    if (auto inner = refusal_in(detail); inner.kind != CloudError::Kind::kPermanent) return inner;
  }
  const auto code = text_at(error, "code");
  const auto message = text_at(error, "message");
  return {kind_of_code(code, message), one_line(code + ": " + message)};
}

CloudError refusal_of(const HttpResponse& reply) {
  using Kind = CloudError::Kind;
  const auto json = json_or_null(reply.body);
  auto error = refusal_in(json_at(json, "error"));
  if (!json.contains("error")) error = {Kind::kUnknown, fmt::format("HTTP {}", reply.status)};
  if (reply.status == 401) error.kind = Kind::kAuth;
  if (reply.status == 429) error.kind = Kind::kThrottled;
  if (reply.status >= 500 && error.kind == Kind::kPermanent) error.kind = Kind::kUnknown;
  return error;
}

}  // namespace

CloudError::Kind kind_of_code(const std::string& code, const std::string& message) {
  using Kind = CloudError::Kind;
  if (code.ends_with("AllocationFailed") || code.starts_with("Overconstrained") ||
      code == "SkuNotAvailable" || code == "SubnetIsFull" ||
      code == "SpotPriceGreaterThanProvidedMaxPrice") {
    return Kind::kNoCapacity;
  }
  if (code == "QuotaExceeded" ||
      (code == "OperationNotAllowed" && lower(message).find("quota") != std::string::npos)) {
    return Kind::kQuota;
  }
  if (code == "Conflict" || code == "RetryableError" || code == "OperationPreempted") {
    return Kind::kUnknown;
  }
  return Kind::kPermanent;
}

// Resource Manager and the service behind it each have their own code.
bool is_not_found(const CloudError& error) {
  const auto code = error.message.substr(0, error.message.find(':'));
  return error.kind == CloudError::Kind::kPermanent &&
         (code == "ResourceNotFound" || code == "ParentResourceNotFound" || code == "NotFound");
}

Api::Api(const CloudContext& context)
    : context_(context),
      endpoint_(
          context.config.settings.get<std::string>("endpoint", "https://management.azure.com")),
      http_(context.config.settings.get("ca_file")),
      token_(context.now, [this] { return fetch_token(context_, http_, endpoint_); }) {
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

CloudResult<HttpResponse> Api::send(const std::string& method, const std::string& path,
                                    const Json& body) {
  return token_.get().and_then([&](const std::string& token) {
    return http_.send(
        {.method = method,
         .url = endpoint_ + path,
         .headers = {"Authorization: Bearer " + token, "Content-Type: application/json"},
         .body = body.is_null() ? "" : dump_json(body)});
  });
}

CloudResult<Json> Api::call(const std::string& method, const std::string& path, const Json& body) {
  if (context_.now() < not_before_.load()) {
    return cloud_error(CloudError::Kind::kThrottled,
                       "Azure has asked us to wait until " + format_time(not_before_));
  }
  auto reply = send(method, path, body);
  if (reply && reply->status == 401) {
    token_.forget();
    reply = send(method, path, body);
  }
  if (!reply) return tl::unexpected(reply.error());
  const auto json = json_or_null(reply->body);
  if (reply->ok() && (method != "GET" || json.is_object())) return json;
  auto refusal = refusal_of(*reply);
  if (method == "GET" && reply->status == 404 && is_not_found(refusal)) return Json();
  if (const auto wait = parse_count(reply->header("retry-after")); wait && reply->status == 429) {
    not_before_ = context_.now() + std::min<Seconds>(Seconds(*wait), 10min);
  }
  return tl::unexpected(std::move(refusal));
}

CloudResult<std::vector<Json>> Api::list(std::string path) {
  std::vector<Json> entries;
  while (true) {
    const auto page = call("GET", path);
    if (!page) return tl::unexpected(page.error());
    if (page->is_null() && entries.empty()) {
      return cloud_error(CloudError::Kind::kPermanent,
                         "NotFound: " + path.substr(0, path.find('?')));
    }
    const auto& values = json_at(*page, "value");
    if (!values.is_array()) return cloud_error(CloudError::Kind::kUnknown, "a list has no value");
    entries.insert(entries.end(), values.begin(), values.end());
    const auto next = text_at(*page, "nextLink");
    if (next.empty()) return entries;
    // Only the link's path is followed, so the token goes to no other host.
    const auto start = next.find("/subscriptions/");
    if (start == std::string::npos)
      return cloud_error(CloudError::Kind::kUnknown, "a bad nextLink");
    path = next.substr(start);
  }
}

}  // namespace capacity::azure
