#include "providers/gce/credentials.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <memory>

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"
#include "system/files.h"

namespace capacity::gce {
namespace {

std::optional<std::string> sign_rs256(const std::string& pem, const std::string& text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // Without this, OpenSSL would ask the terminal for an encrypted key's password.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(input.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  if (!key) return std::nullopt;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  auto size = static_cast<std::size_t>(EVP_PKEY_size(key.get()));
  std::string signature(size, '\0');
  if (EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(text.data()), text.size()) != 1) {
    return std::nullopt;
  }
  return signature.substr(0, size);
}

Result<Json> read_key_file(const std::string& path) {
  const auto text = read_secret_file(path);
  if (!text) return fail("{}", text.error());
  auto key = json_or_null(*text);
  if (!key.is_object()) {
    return fail("{} is not JSON in UTF-8; use the key file just as Google issued it", path);
  }
  for (const auto* name : {"client_email", "private_key", "token_uri"}) {
    if (text_at(key, name).empty()) {
      return fail(
          "{} has no {}, so it is not a service account's key; make one with gcloud iam "
          "service-accounts keys create",
          path, name);
    }
  }
  return key;
}

Result<HttpRequest> key_file_request(const std::string& path, Time now) {
  const auto key = read_key_file(path);
  if (!key) return fail("{}", key.error());
  const Json header = {{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_at(*key, "private_key_id")}};
  const Json claims = {{"iss", text_at(*key, "client_email")},
                       {"scope", "https://www.googleapis.com/auth/cloud-platform"},
                       {"aud", text_at(*key, "token_uri")},
                       {"iat", to_epoch(now)},
                       {"exp", to_epoch(now + 1h)}};
  const auto signed_part = base64_url(dump_json(header)) + "." + base64_url(dump_json(claims));
  const auto signature = sign_rs256(text_at(*key, "private_key"), signed_part);
  if (!signature) return fail("the private_key in {} is damaged; make a new key file", path);
  return HttpRequest{
      .method = "POST",
      .url = text_at(*key, "token_uri"),
      .body = form_encode({{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                           {"assertion", signed_part + "." + base64_url(*signature)}}),
      .repeatable = true};
}

HttpRequest metadata_request(const Settings& cloud) {
  return {.url = cloud.get<std::string>("metadata_endpoint", "http://metadata.google.internal") +
                 "/computeMetadata/v1/instance/service-accounts/default/token",
          .headers = {"Metadata-Flavor: Google"},
          .timeout = 10s};
}

}  // namespace

CloudResult<Expiring<std::string>> fetch_token(HttpClient& http, const Settings& cloud, Time now) {
  const auto credentials = cloud.get("credentials");
  const auto request =
      credentials == "metadata" ? metadata_request(cloud) : key_file_request(credentials, now);
  if (!request) return cloud_error(CloudError::Kind::kAuth, request.error());
  const auto response = http.send(*request);
  if (!response) return tl::unexpected(response.error());
  const auto body = json_or_null(response->body);
  if (const auto token = text_at(body, "access_token"); response->ok() && !token.empty()) {
    return Expiring<std::string>{token, now + Seconds{count_at(body, "expires_in").value_or(0)}};
  }
  const auto words = one_line(fmt::format("HTTP {} {} {}", response->status, text_at(body, "error"),
                                          text_at(body, "error_description")));
  if (response->status == 429 || response->status >= 500) {
    return cloud_error(
        response->status == 429 ? CloudError::Kind::kThrottled : CloudError::Kind::kUnknown,
        fmt::format("Google issued no token: {}", trim(words)));
  }
  return cloud_error(CloudError::Kind::kAuth, fmt::format("Google refused the credentials ({}): {}",
                                                          credentials, trim(words)));
}

std::string account_of(const Settings& cloud) {
  const auto credentials = cloud.get("credentials");
  if (credentials == "metadata") return "";
  return text_at(read_key_file(credentials).value_or(Json()), "client_email");
}

}  // namespace capacity::gce
