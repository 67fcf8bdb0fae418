#pragma once

#include <string>
#include <vector>

#include "capacity/cloud_kind.h"

namespace capacity::sandbox {

struct ConfigEdit {
  std::vector<std::string> table;  // {"cloud", "google"}
  std::string key;
  Settings::Value value;
  bool keep_existing = false;  // only a default
};

// Sets keys in TOML text. Every other line stays as it is, and replaced ones stay as comments.
Result<std::string> edit_config(std::string text, const std::vector<ConfigEdit>& edits);

}  // namespace capacity::sandbox
