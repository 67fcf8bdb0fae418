#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace capacity {

using FormFields = std::vector<std::pair<std::string, std::string>>;

// Escapes all but RFC 3986's unreserved characters.
std::string url_encode(std::string_view text);
// "a=1&b=x%20y", in the order given: a query string or a form's body.
std::string form_encode(const FormFields& fields);
std::string base64(std::string_view bytes);
// Unpadded, as a JWT wants it.
std::string base64_url(std::string_view bytes);

}  // namespace capacity
