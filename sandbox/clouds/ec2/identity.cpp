#include "sandbox/clouds/ec2/identity.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <algorithm>
#include <array>
#include <ctime>
#include <stdexcept>

#include "capacity/text.h"
#include "sandbox/clouds/ec2/query.h"
#include "sandbox/clouds/shared/keys.h"
#include "system/clock.h"
#include "system/files.h"

namespace capacity::standins::ec2 {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string in_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

std::string sha256_hex(std::string_view text) {
  Digest digest{};
  SHA256(bytes_of(text), text.size(), digest.data());
  return in_hex(std::string(digest.begin(), digest.end()));
}

std::string hmac_sha256(std::string_view key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
       digest.data(), nullptr);
  return {digest.begin(), digest.end()};
}

// Credential, SignedHeaders and Signature.
Fields authorization_parts(std::string_view header) {
  constexpr std::string_view kScheme = "AWS4-HMAC-SHA256 ";
  Fields parts;
  if (!header.starts_with(kScheme)) return parts;
  for (const auto part : split(header.substr(kScheme.size()), ',')) {
    const auto sides = split(trim(part), '=');
    if (sides.size() == 2) parts.emplace(sides[0], sides[1]);
  }
  return parts;
}

std::string signature(const WireRequest& request, const std::string& secret,
                      const std::string& signed_headers, const std::string& scope) {
  std::string headers;
  for (const auto name : split(signed_headers, ';')) {
    headers += fmt::format("{}:{}\n", name, trim(field(request.headers, std::string(name))));
  }
  const auto canonical = join(
      {request.method, request.path, "", headers, signed_headers, sha256_hex(request.body)}, "\n");
  auto key = "AWS4" + secret;
  for (const auto part : split(scope, '/')) key = hmac_sha256(key, part);
  return in_hex(hmac_sha256(key, join({"AWS4-HMAC-SHA256", field(request.headers, "x-amz-date"),
                                       scope, sha256_hex(canonical)},
                                      "\n")));
}

}  // namespace

Identity::Identity(const World& world, std::string region)
    : world_(world), region_(std::move(region)), metadata_token_(random_hex(32)) {
  rotate();
}

std::string Identity::file() const {
  return world_.options.directory / (world_.options.cloud.name + "-credentials");
}

std::string Identity::web_token_file() const {
  return world_.options.directory / (world_.options.cloud.name + "-web-identity");
}

void Identity::rotate() {
  issued_.clear();
  own_ = issue({}, std::nullopt);
  web_token_ = fmt::format("eyJ{}.{}.{}", random_hex(16), random_hex(32), random_hex(32));
  const auto text = fmt::format(
      "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\naws_session_token = {}\n",
      own_.id, own_.secret, own_.token);
  const auto written = write_file(file(), text, 0600).and_then([&] {
    return write_file(web_token_file(), web_token_ + "\n", 0600);
  });
  if (!written) throw std::runtime_error(written.error());
}

IssuedKeys Identity::issue(const std::string& role, std::optional<Time> expires) {
  const auto id = "ASIA" + random_hex(16);
  return issued_[id] = {id, "secret/" + random_hex(32) + "+",
                        "session/" + random_hex(64) + "==", role, expires};
}

std::string Identity::verify(const WireRequest& request, std::string_view service) const {
  const auto parts = authorization_parts(field(request.headers, "authorization"));
  const auto stamp = field(request.headers, "x-amz-date");
  const auto scope = fmt::format("{}/{}/{}/aws4_request", stamp.substr(0, 8), region_, service);
  const auto signed_headers = field(parts, "SignedHeaders");
  const auto names = split(signed_headers, ';');
  const auto was_sent = [&](auto name) { return request.headers.contains(std::string(name)); };
  const auto credential = field(parts, "Credential");
  const auto found = issued_.find(credential.substr(0, credential.find('/')));
  if (found == issued_.end() || !std::ranges::all_of(names, was_sent) ||
      credential != found->first + "/" + scope || !contains(names, "host") ||
      !contains(names, "x-amz-date") ||
      field(request.headers, "x-amz-security-token") != found->second.token ||
      field(parts, "Signature") !=
          signature(request, found->second.secret, signed_headers, scope)) {
    throw Refusal{"AuthFailure", "AWS was not able to validate the provided access credentials",
                  401};
  }
  std::tm signed_at{};
  // Clients sign by the host's clock, however far the stand-in's has been advanced.
  if (strptime(stamp.c_str(), "%Y%m%dT%H%M%SZ", &signed_at) == nullptr ||
      std::chrono::abs(wall_clock() - from_epoch(timegm(&signed_at))) > 15min ||
      world_.now() >= found->second.expires.value_or(Time::max())) {
    throw Refusal{"RequestExpired", "Request has expired."};
  }
  return found->second.role;
}

void Identity::verify_broker(const WireRequest& request, std::string_view service) const {
  const auto& site = world_.options.cloud.settings;
  if (verify(request, service) != site.get("assume_role", site.get("web_identity_role"))) {
    throw Refusal{"UnauthorizedOperation", "You are not authorized to perform this operation.",
                  403};
  }
}

WireReply Identity::answer_metadata(const WireRequest& request) const {
  const auto reply = [](int status, std::string body = {}) {
    return WireReply{status, std::move(body), "text/plain"};
  };
  const std::string roles = "/latest/meta-data/iam/security-credentials/";
  if (request.path == "/latest/api/token") {
    const bool sound = request.method == "PUT" &&
                       parse_count(field(request.headers, "x-aws-ec2-metadata-token-ttl-seconds"));
    return sound ? reply(200, metadata_token_) : reply(400);
  }
  if (field(request.headers, "x-aws-ec2-metadata-token") != metadata_token_) return reply(401);
  if (request.path == roles) return reply(200, "broker");
  if (request.path != roles + "broker") return reply(404);
  return reply(200, fmt::format(R"({{"Code": "Success", "AccessKeyId": "{}", )"
                                R"("SecretAccessKey": "{}", "Token": "{}", "Expiration": "{}"}})",
                                own_.id, own_.secret, own_.token, format_time(world_.now() + 6h)));
}

}  // namespace capacity::standins::ec2
