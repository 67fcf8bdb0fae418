#include "sandbox/clouds/gce/oauth.h"

#include <openssl/pem.h>
#include <stdexcept>

#include "capacity/text.h"
#include "sandbox/clouds/gce/project.h"
#include "system/clock.h"
#include "system/files.h"

namespace capacity::standins::gce {
namespace {

bool is_signed_by(const Key& key, const std::string& message, const std::string& signature) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  return EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), reinterpret_cast<const unsigned char*>(signature.data()),
                          signature.size(), reinterpret_cast<const unsigned char*>(message.data()),
                          message.size()) == 1;
}

WireReply oauth_error(const std::string& code, const std::string& description) {
  return {400, Json{{"error", code}, {"error_description", description}}.dump()};
}

}  // namespace

OAuth::OAuth(const World& world, const std::string& project)
    : world_(world),
      account_(fmt::format("slurm-capacity@{}.iam.gserviceaccount.com", project)),
      key_file_(world.options.directory / (world.options.cloud.name + "-key.json")) {
  const Json file = {{"type", "service_account"},
                     {"project_id", project},
                     {"private_key_id", key_id_},
                     {"private_key", written_by([&](BIO* out) {
                        PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr,
                                                 nullptr);
                      })},
                     {"client_email", account_},
                     {"token_uri", world.url + "/token"}};
  if (const auto written = write_file(key_file_, file.dump(2), 0600); !written) {
    throw std::runtime_error(written.error());
  }
}

Result<> OAuth::check_assertion(const std::string& jwt) const {
  const auto parts = split(jwt, '.');
  if (parts.size() != 3 || jwt.find_first_of("+/=") != std::string::npos)
    return fail("Invalid JWT.");
  const auto part = [&](std::size_t at) {
    return decode_base64(std::string(parts[at])).value_or("");
  };
  const auto header = Json::parse(part(0), nullptr, false);
  const auto claims = Json::parse(part(1), nullptr, false);
  if (text(header, "/alg") != "RS256" || text(header, "/kid") != key_id_ ||
      !is_signed_by(key_, jwt.substr(0, jwt.rfind('.')), part(2))) {
    return fail("Invalid JWT Signature.");
  }
  if (text(claims, "/iss") != account_) return fail("Invalid grant: account not found");
  if (text(claims, "/aud") != world_.url + "/token")
    return fail("Invalid JWT: Failed audience check.");
  if (text(claims, "/scope") != "https://www.googleapis.com/auth/cloud-platform") {
    return fail("Invalid OAuth scope.");
  }
  // The client's clock may be the real one, or ours when that has been moved on.
  const auto issued = from_epoch(claims.value("iat", std::int64_t{0}));
  const auto ends = from_epoch(claims.value("exp", std::int64_t{0}));
  if (issued > world_.now() + 5min || ends < wall_clock() || ends - issued > 1h) {
    return fail("Invalid JWT: Token must be a short-lived token and in a reasonable timeframe.");
  }
  return {};
}

WireReply OAuth::issue() {
  const auto token = "ya29." + random_hex(64);
  tokens_[token] = world_.now() + 1h;
  return {200,
          Json{{"access_token", token}, {"expires_in", 3599}, {"token_type", "Bearer"}}.dump()};
}

WireReply OAuth::exchange(const WireRequest& request) {
  const auto form = decode_form(request.body);
  if (request.method != "POST" ||
      field(request.headers, "content-type") != "application/x-www-form-urlencoded" ||
      field(form, "grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer") {
    return oauth_error("unsupported_grant_type", "Invalid grant_type");
  }
  const auto valid = check_assertion(field(form, "assertion"));
  return valid ? issue() : oauth_error("invalid_grant", valid.error());
}

WireReply OAuth::metadata_token(const WireRequest& request) {
  if (field(request.headers, "metadata-flavor") == "Google") return issue();
  return {403, "Missing Metadata-Flavor:Google header.", "text/plain"};
}

bool OAuth::accepts(const WireRequest& request) const {
  const auto header = field(request.headers, "authorization");
  const auto token = header.starts_with("Bearer ") ? tokens_.find(header.substr(7)) : tokens_.end();
  return token != tokens_.end() && world_.now() < token->second;
}

}  // namespace capacity::standins::gce
