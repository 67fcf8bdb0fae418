#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "capacity/order.h"

namespace capacity::terraform {

using Names = std::set<std::string>;

// What the log of a plan or an apply tells. An instance is known by its name.
struct RunLog {
  Names made;
  Names unbuilt;  // left in the state, though their servers never ran
  std::map<std::string, CloudError> errors;
  std::optional<CloudError> first_error;  // whatever it concerns
};

bool is_instance_type(std::string_view type);
// Reads plain or structured output. Each error's message starts with `heading`.
RunLog parse_run_log(std::string_view log, const std::string& heading);

}  // namespace capacity::terraform
