#include "providers/shared/encoding.h"

#include <curl/curl.h>
#include <openssl/evp.h>
#include <algorithm>
#include <memory>

namespace capacity {

std::string url_encode(std::string_view text) {
  if (text.empty()) return {};  // libcurl reads a length of 0 as "measure it"
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string form_encode(const FormFields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    if (!text.empty()) text += '&';
    text.append(url_encode(name)).append("=").append(url_encode(value));
  }
  return text;
}

std::string base64(std::string_view bytes) {
  std::vector<unsigned char> text(bytes.size() / 3 * 4 + 5);
  const int size =
      EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                      static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

std::string base64_url(std::string_view bytes) {
  auto text = base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

}  // namespace capacity
