#include "providers/terraform/api.h"

#include <algorithm>
#include <cstdlib>

#include "providers/shared/json_fields.h"
#include "system/files.h"

namespace capacity::terraform {
namespace {

CloudError refusal_of(const HttpResponse& reply, const std::string& call) {
  using Kind = CloudError::Kind;
  auto words = fmt::format("HTTP {} for {}", reply.status, call.substr(0, call.find('?')));
  const auto json = json_or_null(reply.body);
  for (const auto& error : json_at(json, "errors")) {
    words += ": " + text_at(error, error.contains("detail") ? "detail" : "title");
  }
  auto kind = reply.status >= 400 && reply.status < 500 ? Kind::kPermanent : Kind::kUnknown;
  if (reply.status == 401) kind = Kind::kAuth;
  if (reply.status == 409 || reply.status == 429) kind = Kind::kThrottled;
  return {kind, one_line(words)};
}

}  // namespace

Result<std::string> parse_token(std::string_view text, const std::string& host) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string token(trim(text));
  if (token.starts_with('{')) token = text_at(json_or_null(token), "credentials", host, "token");
  const auto visible = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\''; };
  if (token.empty() || !std::ranges::all_of(token, visible)) {
    return fail("it must hold the token alone, or be a credentials.tfrc.json with one for {}",
                host);
  }
  return token;
}

Api::Api(Settings settings)
    : settings_(std::move(settings)),
      endpoint_(settings_.get<std::string>("endpoint", "https://app.terraform.io")),
      http_(settings_.get("ca_file")) {
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

Result<std::string> Api::token() const {
  const auto place = settings_.get("credentials");
  const auto host = endpoint_.substr(endpoint_.rfind('/') + 1);
  if (place == "environment") {
    const char* value = std::getenv("TFE_TOKEN");
    if (value == nullptr) return fail("credentials = \"environment\" needs TFE_TOKEN");
    return parse_token(value, host).map_error([](const auto& why) { return "TFE_TOKEN: " + why; });
  }
  if (!place.starts_with('/')) {
    return fail("credentials must be \"environment\" or a file's absolute path");
  }
  return read_secret_file(place).and_then([&](const std::string& text) {
    return parse_token(text, host).map_error([&](const auto& why) { return place + ": " + why; });
  });
}

CloudResult<Json> Api::call(const std::string& method, const std::string& path, const Json& body) {
  const auto bearer = token();
  if (!bearer) return cloud_error(CloudError::Kind::kAuth, bearer.error());
  const auto reply = http_.send(
      {.method = method,
       .url = endpoint_ + "/api/v2" + path,
       .headers = {"Authorization: Bearer " + *bearer, "Content-Type: application/vnd.api+json"},
       .body = body.is_null() ? "" : dump_json(body)});
  if (!reply) return tl::unexpected(reply.error());
  auto json = json_or_null(reply->body);
  if (reply->ok() && json.contains("data")) return json;
  return tl::unexpected(refusal_of(*reply, method + " " + path));
}

CloudResult<std::vector<Json>> Api::list(const std::string& path) {
  std::vector<Json> entries;
  for (int number = 1;; ++number) {
    const auto page =
        call("GET", fmt::format("{}?page%5Bnumber%5D={}&page%5Bsize%5D=100", path, number));
    if (!page) return tl::unexpected(page.error());
    const auto& data = page->at("data");
    entries.insert(entries.end(), data.begin(), data.end());
    if (data.empty() || text_at(*page, "links", "next").empty()) return entries;
  }
}

std::string Api::read_log(const std::string& url) {
  const auto reply = http_.send({.url = url});
  return reply && reply->ok() ? reply->body : "";
}

}  // namespace capacity::terraform
