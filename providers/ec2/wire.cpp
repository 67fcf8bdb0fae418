#include "providers/ec2/wire.h"

#include <map>

#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  if (from.empty()) return text;
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// For the refusals whose own words do not say what to do.
std::string_view advice_for(std::string_view code) {
  if (code == "InsufficientFreeAddressesInSubnet" || code == "InsufficientCidrBlocks") {
    return " Free some addresses, or give the source a larger subnet.";
  }
  if (code == "AuthFailure.ServiceLinkedRoleCreationNotPermitted") {
    return " Run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com` once.";
  }
  return {};
}

}  // namespace

std::string endpoint_of(const Settings& settings, const char* key, const char* service) {
  if (settings.has("endpoint") && !settings.has(key)) return {};
  const auto region = settings.get("region");
  auto url = settings.get(key, fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                                           region.starts_with("cn-") ? ".cn" : ""));
  return url.ends_with('/') ? url : url + "/";
}

HttpRequest query_request(const std::string& url, const char* version, const std::string& action,
                          FormFields fields) {
  fields.insert(fields.begin(), {{"Action", action}, {"Version", version}});
  return {
      .method = "POST",
      .url = url,
      .headers = {"Content-Type: application/x-www-form-urlencoded"},
      // As AWS's own clients write a space.
      .body = replaced(form_encode(fields), "%20", "+"),
      .repeatable = action.starts_with("Describe") || action.starts_with("Get"),
  };
}

HttpRequest with_signature(HttpRequest request, const std::string& region, const char* service,
                           const Keys& keys) {
  request.aws = AwsSigning{region, service, keys.id, keys.secret};
  if (!keys.session_token.empty()) {
    request.headers.push_back("X-Amz-Security-Token: " + keys.session_token);
  }
  return request;
}

CloudResult<pugi::xml_document> read_reply(const HttpResponse& response, const std::string& action,
                                           const std::vector<std::string>& secrets) {
  pugi::xml_document reply;
  const bool parsed = reply.load_buffer(response.body.data(), response.body.size());
  // Any other page that says 200, such as a proxy's, must not read as an empty list.
  if (parsed && response.ok() && reply.document_element().name() == action + "Response") {
    return reply;
  }
  const auto error =
      reply.find_node([](pugi::xml_node node) { return !node.child("Code").empty(); });
  const std::string_view code = error.child_value("Code");
  if (code.empty()) {
    return cloud_error(CloudError::Kind::kUnknown,
                       fmt::format("HTTP {} with no answer from AWS", response.status));
  }
  // A complaint can quote the headers that were signed, or a parameter.
  std::string words = error.child_value("Message");
  for (const auto& secret : secrets) words = replaced(std::move(words), secret, "[hidden]");
  return cloud_error(kind_of_code(code, response.status),
                     one_line(fmt::format("{}: {}{}", code, words, advice_for(code))));
}

CloudError::Kind kind_of_code(std::string_view code, int http_status) {
  using Kind = CloudError::Kind;
  static const std::map<std::string_view, Kind> kinds = {
      {"ReservationCapacityExceeded", Kind::kNoCapacity},
      {"SpotMaxPriceTooLow", Kind::kNoCapacity},
      {"UnfulfillableCapacity", Kind::kNoCapacity},
      {"Unsupported", Kind::kNoCapacity},
      {"InsufficientFreeAddressesInSubnet", Kind::kQuota},
      {"InsufficientCidrBlocks", Kind::kQuota},
      {"MaxSpotInstanceCountExceeded", Kind::kQuota},
      {"RequestLimitExceeded", Kind::kThrottled},
      {"RequestResourceCountExceeded", Kind::kThrottled},
      {"EC2ThrottledException", Kind::kThrottled},
      {"Throttling", Kind::kThrottled},
      {"IDPCommunicationError", Kind::kUnknown},
      {"InternalError", Kind::kUnknown},
      {"InternalFailure", Kind::kUnknown},
      {"ServiceUnavailable", Kind::kUnknown},
      {"Unavailable", Kind::kUnknown},
      {"AuthFailure", Kind::kAuth},
      {"ExpiredToken", Kind::kAuth},
      {"InvalidClientTokenId", Kind::kAuth},
      {"RequestExpired", Kind::kAuth},
      {"SignatureDoesNotMatch", Kind::kAuth},
      {"TagLimitExceeded", Kind::kPermanent},
  };
  if (const auto found = kinds.find(code); found != kinds.end()) return found->second;
  if (code.starts_with("Insufficient")) return Kind::kNoCapacity;
  if (code.ends_with("LimitExceeded")) return Kind::kQuota;
  // Only for a code that we do not know: a server's error says nothing of the outcome.
  return http_status >= 500 ? Kind::kUnknown : Kind::kPermanent;
}

bool has_code(const CloudError& error, std::string_view code) {
  return error.message.starts_with(std::string(code) + ":");
}

}  // namespace capacity::ec2
