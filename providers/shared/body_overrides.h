#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "capacity/provider.h"

// A source's `overrides_file`: a JSON merge patch (RFC 7396) for the body that creates a machine.
namespace capacity {

// A path is member names with a slash between them. "#" stands for each entry of a list, and "*"
// for any text. Whatever lies on the way to a path must have the form that the path implies.
struct OverrideRules {
  struct Reserved {
    std::string path;
    std::string reason;  // ends the sentence "It cannot be overridden, because"
  };
  std::vector<Reserved> reserved;
  // These may hold secrets, which a cloud would quote if it refused them.
  std::vector<std::string> base64;
};

// Any cloud's overrides file. A repeated key is an error, and no error quotes a value.
Result<Json> parse_overrides_file(const std::string& text);

// Reads the file afresh. The object is empty if the source names none. No error quotes a value.
CloudResult<Json> read_body_overrides(const Source& source, const OverrideRules& rules);
Finding broken_overrides(const CloudError& error);

}  // namespace capacity
