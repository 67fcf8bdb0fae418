#pragma once

#include <unistd.h>
#include <cstdlib>
#include <string>
#include <string_view>

#include "capacity/result.h"

namespace capacity::cli {

// As a terminal numbers them.
enum class Colour { kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };

// For standard output. The text stays plain unless that is a terminal which wants colour.
inline std::string coloured(std::string_view text, Colour colour) {
  static const bool wanted = [] {
    const char* refused = std::getenv("NO_COLOR");
    const char* terminal = std::getenv("TERM");
    return isatty(STDOUT_FILENO) != 0 && (refused == nullptr || *refused == '\0') &&
           terminal != nullptr && std::string_view(terminal) != "dumb";
  }();
  return wanted ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text)
                : std::string(text);
}

}  // namespace capacity::cli
