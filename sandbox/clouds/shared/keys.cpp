#include "sandbox/clouds/shared/keys.h"

#include <openssl/rsa.h>
#include <algorithm>
#include <random>
#include <vector>

namespace capacity::standins {

Key make_rsa_key() {
  static const Key key = [] {
    const std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)> context(
        EVP_PKEY_CTX_new_id(EVP_PKEY_RSA, nullptr), EVP_PKEY_CTX_free);
    EVP_PKEY* made = nullptr;
    EVP_PKEY_keygen_init(context.get());
    EVP_PKEY_CTX_set_rsa_keygen_bits(context.get(), 2048);
    EVP_PKEY_keygen(context.get(), &made);
    return Key(made, EVP_PKEY_free);
  }();
  return key;
}

std::string written_by(const std::function<void(BIO*)>& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* data = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

std::string random_hex(std::size_t digits) {
  thread_local std::mt19937_64 random{std::random_device{}()};
  std::string text(digits, '0');
  for (auto& digit : text) digit = "0123456789abcdef"[random() % 16];
  return text;
}

std::optional<std::string> decode_base64(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.erase(text.find_last_not_of('=') + 1);
  const auto size = static_cast<std::ptrdiff_t>(text.size() * 3 / 4);
  text.append((4 - text.size() % 4) % 4, '=');
  std::vector<unsigned char> bytes(text.size());
  if (EVP_DecodeBlock(bytes.data(), reinterpret_cast<const unsigned char*>(text.data()),
                      static_cast<int>(text.size())) < 0) {
    return std::nullopt;
  }
  return std::string(bytes.begin(), bytes.begin() + size);
}

}  // namespace capacity::standins
