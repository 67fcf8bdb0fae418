#pragma once

#include <string>

#include "common/json.h"

namespace capacity {

// A quoted Terraform string in which nothing is interpolated.
inline std::string hcl_string(const std::string& text) {
  std::string quoted;
  for (const char c : dump_json(text)) {
    if (c == '{' && (quoted.back() == '$' || quoted.back() == '%')) quoted += quoted.back();
    quoted += c;
  }
  return quoted;
}

}  // namespace capacity
