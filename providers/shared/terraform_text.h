#pragma once

#include <string>

#include "base/json.h"

namespace capacity {

// JSON as a Terraform expression in which nothing is interpolated.
inline std::string hcl_literal(const std::string& json) {
  std::string quoted;
  for (const char c : json) {
    if (c == '{' && (quoted.ends_with('$') || quoted.ends_with('%'))) quoted += quoted.back();
    quoted += c;
  }
  return quoted;
}

inline std::string hcl_string(const std::string& text) { return hcl_literal(dump_json(text)); }

}  // namespace capacity
