#include "providers/ec2/api.h"

#include <algorithm>
#include <map>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"

namespace capacity::ec2 {
namespace {

std::string endpoint_of(const Settings& settings, const char* key, const char* service) {
  const auto region = settings.get("region");
  auto url = settings.get(key, fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                                           region.starts_with("cn-") ? ".cn" : ""));
  return url.ends_with('/') ? url : url + "/";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  if (from.empty()) return text;
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

CloudError read_refusal(const pugi::xml_document& reply, int status, const Keys& keys) {
  const auto error =
      reply.find_node([](pugi::xml_node node) { return !node.child("Code").empty(); });
  const std::string_view code = error.child_value("Code");
  if (code.empty()) {
    return {CloudError::Kind::kUnknown, fmt::format("HTTP {} with no answer from EC2", status)};
  }
  // A complaint about a signature can quote the headers that were signed.
  const auto words = replaced(error.child_value("Message"), keys.session_token, "[token]");
  return {kind_of_code(code, status), one_line(fmt::format("{}: {}", code, words))};
}

}  // namespace

CloudError::Kind kind_of_code(std::string_view code, int http_status) {
  using Kind = CloudError::Kind;
  static const std::map<std::string_view, Kind> kinds = {
      {"ReservationCapacityExceeded", Kind::kNoCapacity},
      {"SpotMaxPriceTooLow", Kind::kNoCapacity},
      {"UnfulfillableCapacity", Kind::kNoCapacity},
      {"Unsupported", Kind::kNoCapacity},
      {"MaxSpotInstanceCountExceeded", Kind::kQuota},
      {"RequestLimitExceeded", Kind::kThrottled},
      {"RequestResourceCountExceeded", Kind::kThrottled},
      {"EC2ThrottledException", Kind::kThrottled},
      {"Throttling", Kind::kThrottled},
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

void add_filter(FormFields& fields, const std::string& name,
                const std::vector<std::string>& values) {
  const auto number = 1 + std::ranges::count_if(fields, [](const auto& field) {
                        return field.first.starts_with("Filter.") && field.first.ends_with(".Name");
                      });
  fields.emplace_back(fmt::format("Filter.{}.Name", number), name);
  for (std::size_t i = 0; i < values.size(); ++i) {
    fields.emplace_back(fmt::format("Filter.{}.Value.{}", number, i + 1), values[i]);
  }
}

Api::Api(const CloudContext& context)
    : now_(context.now),
      region_(context.config.settings.get("region")),
      url_(endpoint_of(context.config.settings, "endpoint", "ec2")),
      http_(context.config.settings.get("ca_file")),
      credentials_(context, http_) {
  const auto& settings = context.config.settings;
  if (settings.has("quotas_endpoint") || !settings.has("endpoint")) {
    quotas_url_ = endpoint_of(settings, "quotas_endpoint", "servicequotas");
  }
}

bool Api::has_room(const std::string& action, int machines) {
  return pacer_.has_room(action, machines, now_());
}

CloudResult<pugi::xml_document> Api::call(const std::string& action, const FormFields& fields,
                                          int machines) {
  if (!pacer_.take(action, machines, now_())) {
    return cloud_error(CloudError::Kind::kThrottled,
                       action + " is held back to stay inside EC2's rate limit");
  }
  auto reply = send(action, fields);
  if (!reply && reply.error().kind == CloudError::Kind::kAuth && credentials_.forget()) {
    reply = send(action, fields);
  }
  if (reply) return reply;
  const auto kind = reply.error().kind;
  if (kind != CloudError::Kind::kUnknown) pacer_.give_back(action, machines, now_());
  if (kind == CloudError::Kind::kThrottled) pacer_.drain(action, now_());
  return reply;
}

CloudResult<HttpResponse> Api::send_signed(HttpRequest request, const char* service,
                                           const Keys& keys) {
  request.aws = AwsSigning{region_, service, keys.id, keys.secret};
  if (!keys.session_token.empty()) {
    request.headers.push_back("X-Amz-Security-Token: " + keys.session_token);
  }
  return http_.send(request);
}

CloudResult<Quota> Api::read_quota(const std::string& code) {
  const auto keys = credentials_.get();
  if (!keys) return tl::unexpected(keys.error());
  const auto response =
      send_signed({.method = "POST",
                   .url = quotas_url_,
                   .headers = {"Content-Type: application/x-amz-json-1.1",
                               "X-Amz-Target: ServiceQuotasV20190624.GetServiceQuota"},
                   .body = dump_json({{"ServiceCode", "ec2"}, {"QuotaCode", code}}),
                   .repeatable = true},
                  "servicequotas", *keys);
  if (!response) return tl::unexpected(response.error());
  const auto reply = json_or_null(response->body);
  if (const auto& value = json_at(reply, "Quota", "Value"); value.is_number()) {
    return Quota{text_at(reply, "Quota", "QuotaName"),
                 static_cast<std::int64_t>(std::clamp<double>(value, 0, 1e12))};
  }
  // Its message can quote the headers that were signed, so only the type is passed on.
  return cloud_error(
      CloudError::Kind::kPermanent,
      one_line(fmt::format("HTTP {} {}", response->status, text_at(reply, "__type"))));
}

CloudResult<pugi::xml_document> Api::send(const std::string& action, FormFields fields) {
  const auto keys = credentials_.get();
  if (!keys) return tl::unexpected(keys.error());
  fields.insert(fields.begin(), {{"Action", action}, {"Version", "2016-11-15"}});
  HttpRequest request{
      .method = "POST",
      .url = url_,
      .headers = {"Content-Type: application/x-www-form-urlencoded"},
      // As AWS's own clients write a space.
      .body = replaced(form_encode(fields), "%20", "+"),
      .repeatable = action.starts_with("Describe") || action.starts_with("Get"),
  };
  const auto response = send_signed(std::move(request), "ec2", *keys);
  if (!response) return tl::unexpected(response.error());
  pugi::xml_document reply;
  const bool parsed = reply.load_buffer(response->body.data(), response->body.size());
  // Any other page that says 200, such as a proxy's, must not read as an empty list.
  if (parsed && response->ok() && reply.document_element().name() == action + "Response") {
    return reply;
  }
  return tl::unexpected(read_refusal(reply, response->status, *keys));
}

CloudResult<> Api::list(const std::string& action, const FormFields& fields,
                        const std::function<void(pugi::xml_node)>& read) {
  std::string token;
  do {
    auto page = fields;
    if (!token.empty()) page.emplace_back("NextToken", token);
    // Only the first page waits its turn: a list given up halfway would start again from the top.
    const auto reply = token.empty() ? call(action, page) : send(action, page);
    if (!reply) return tl::unexpected(reply.error());
    read(reply->document_element());
    token = reply->document_element().child_value("nextToken");
  } while (!token.empty());
  return {};
}

}  // namespace capacity::ec2
