#include "providers/ec2/api.h"

#include <algorithm>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"

namespace capacity::ec2 {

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
      quotas_url_(endpoint_of(context.config.settings, "quotas_endpoint", "servicequotas")),
      http_(context.config.settings.get("ca_file")),
      credentials_(context, http_) {}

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

CloudResult<Quota> Api::read_quota(const std::string& code) {
  const auto keys = credentials_.get();
  if (!keys) return tl::unexpected(keys.error());
  const auto response = http_.send(
      with_signature({.method = "POST",
                      .url = quotas_url_,
                      .headers = {"Content-Type: application/x-amz-json-1.1",
                                  "X-Amz-Target: ServiceQuotasV20190624.GetServiceQuota"},
                      .body = dump_json({{"ServiceCode", "ec2"}, {"QuotaCode", code}}),
                      .repeatable = true},
                     region_, "servicequotas", *keys));
  if (!response) return tl::unexpected(response.error());
  const auto reply = json_or_null(response->body);
  if (const auto& value = json_at(reply, "Quota", "Value"); value.is_number()) {
    return Quota{text_at(reply, "Quota", "QuotaName"),
                 static_cast<std::int64_t>(std::clamp<double>(value, 0, 1e12))};
  }
  // Its message can quote the headers that were signed, so only the type is passed on.
  const auto type = text_at(reply, "__type");
  return cloud_error(
      CloudError::Kind::kPermanent,
      one_line(fmt::format("{}: HTTP {}", type.substr(type.find('#') + 1), response->status)));
}

CloudResult<pugi::xml_document> Api::send(const std::string& action, FormFields fields) {
  const auto keys = credentials_.get();
  if (!keys) return tl::unexpected(keys.error());
  const auto response = http_.send(with_signature(
      query_request(url_, "2016-11-15", action, std::move(fields)), region_, "ec2", *keys));
  if (!response) return tl::unexpected(response.error());
  return read_reply(*response, action, {keys->session_token});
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
