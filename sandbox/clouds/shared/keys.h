#pragma once

#include <openssl/evp.h>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace capacity::standins {

using Key = std::shared_ptr<EVP_PKEY>;

// One key serves the whole process, because making it takes a good part of a second.
Key make_rsa_key();
// What an OpenSSL function such as PEM_write_bio_X509 writes.
std::string written_by(const std::function<void(BIO*)>& write);
// For secrets and ids.
std::string random_hex(std::size_t digits);
// Takes either alphabet, padded or not.
std::optional<std::string> decode_base64(std::string text);

}  // namespace capacity::standins
