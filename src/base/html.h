#pragma once

#include <string>
#include <string_view>

#include "capacity/result.h"

namespace capacity {

// Makes anyone's text safe in a page, and in an attribute of one.
inline std::string escape_html(std::string_view text) {
  std::string html;
  for (const char c : text) {
    const bool special = c == '&' || c == '<' || c == '>' || c == '"' || c == '\'';
    html += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

}  // namespace capacity
