#include "providers/ec2/credentials.h"

#include <algorithm>
#include <boost/property_tree/ini_parser.hpp>
#include <cstdlib>
#include <sstream>

#include "base/json.h"
#include "capacity/text.h"
#include "providers/ec2/sts.h"
#include "system/files.h"

namespace capacity::ec2 {
namespace {

// They go into headers, where a line break would start another.
Result<Keys> checked_keys(Keys keys) {
  const auto visible = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\''; };
  if (keys.id.empty() || keys.secret.empty()) {
    return fail("aws_access_key_id and aws_secret_access_key must both be set");
  }
  if (!std::ranges::all_of(keys.id + keys.secret + keys.session_token, visible)) {
    return fail(
        "a key holds a space, a quotation mark or another character that AWS never "
        "issues; write each key bare, with nothing after it");
  }
  return keys;
}

Result<Keys> environment_keys() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  const Keys keys{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                  variable("AWS_SESSION_TOKEN")};
  if (keys.id.empty() || keys.secret.empty()) {
    return fail("credentials = \"environment\" needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  return checked_keys(keys);
}

Result<Keys> file_keys(const std::string& path, const std::string& profile) {
  if (!path.starts_with('/')) {
    return fail(
        "credentials must be \"environment\", \"instance-role\", \"web-identity\" or a file's "
        "absolute path");
  }
  return read_secret_file(path).and_then([&](const std::string& text) {
    return parse_profile(text, profile).map_error([&](const std::string& error) {
      return path + ": " + error;
    });
  });
}

}  // namespace

Result<Keys> parse_profile(std::string_view text, const std::string& profile) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  boost::property_tree::iptree sections;
  try {
    std::istringstream stream{std::string(text)};
    boost::property_tree::read_ini(stream, sections);
  } catch (const boost::property_tree::ini_parser_error& error) {
    return fail("line {}: {}; expected [{}] and lines such as aws_access_key_id = ID, in UTF-8",
                error.line(), error.message(), profile);
  }
  // The second spelling is that of ~/.aws/config.
  for (const auto& name : {profile, "profile " + profile}) {
    const auto section = sections.find(name);
    if (section == sections.not_found()) continue;
    const auto value = [&](const char* key) { return section->second.get(key, ""); };
    return checked_keys(
        {value("aws_access_key_id"), value("aws_secret_access_key"), value("aws_session_token")});
  }
  return fail("it has no keys under [{}]; add them, or set profile", profile);
}

Credentials::Credentials(const CloudContext& context, HttpClient& http)
    : cloud_(context),
      http_(http),
      role_keys_(context.now, [this] { return fetch_role_keys(); }),
      web_keys_(context.now, [this] { return assume_web_identity(cloud_, http_); }),
      assumed_keys_(context.now, [this] {
        return base_keys().and_then(
            [this](const Keys& base) { return assume_role(cloud_, http_, base); });
      }) {}

CloudResult<Keys> Credentials::get() {
  if (const auto sound = check_role_keys(settings_); !sound) {
    return cloud_error(CloudError::Kind::kAuth, sound.error());
  }
  return settings_.has("assume_role") ? assumed_keys_.get() : base_keys();
}

CloudResult<Keys> Credentials::base_keys() {
  const auto place = settings_.get("credentials");
  if (place == "instance-role") return role_keys_.get();
  if (place == "web-identity") return web_keys_.get();
  const auto keys = place == "environment"
                        ? environment_keys()
                        : file_keys(place, settings_.get<std::string>("profile", "default"));
  if (!keys) return cloud_error(CloudError::Kind::kAuth, keys.error());
  return *keys;
}

bool Credentials::forget() {
  for (auto* keys : {&role_keys_, &web_keys_, &assumed_keys_}) keys->forget();
  const auto place = settings_.get("credentials");
  return place == "instance-role" || place == "web-identity" || settings_.has("assume_role");
}

CloudResult<Expiring<Keys>> Credentials::fetch_role_keys() {
  const auto base = settings_.get<std::string>("metadata_endpoint", "http://169.254.169.254");
  // Never kUnknown, because nothing has been sent to EC2.
  auto kind = CloudError::Kind::kAuth;
  const auto ask = [&](const char* method, const std::string& path,
                       const std::string& header) -> Result<std::string> {
    const auto reply =
        http_.send({.method = method, .url = base + path, .headers = {header}, .timeout = 5s});
    if (!reply) return tl::unexpected(reply.error().message);
    if (reply->status == 429 || reply->status >= 500) kind = CloudError::Kind::kThrottled;
    if (!reply->ok()) return fail("{} {} gave HTTP {}", method, path, reply->status);
    return std::string(trim(reply->body));
  };
  const auto document =
      ask("PUT", "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60")
          .and_then([&](const std::string& token) {
            const std::string roles = "/latest/meta-data/iam/security-credentials/";
            const auto header = "X-aws-ec2-metadata-token: " + token;
            return ask("GET", roles, header).and_then([&](const std::string& role) {
              return ask("GET", roles + role, header);
            });
          });
  const auto refuse = [&](const std::string& why) {
    return cloud_error(kind, "cannot get the instance role's keys: " + why);
  };
  if (!document) return refuse(document.error());
  const auto json = Json::parse(*document, nullptr, false);
  const auto text = [&](const char* name) {
    return json.contains(name) && json[name].is_string() ? json[name].get<std::string>() : "";
  };
  const auto keys = checked_keys({text("AccessKeyId"), text("SecretAccessKey"), text("Token")});
  const auto expires = parse_time(text("Expiration"));
  if (!keys || !expires) return refuse("the metadata service's reply holds none");
  return Expiring<Keys>{*keys, *expires};
}

}  // namespace capacity::ec2
