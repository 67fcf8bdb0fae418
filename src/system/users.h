#pragma once

#include <optional>
#include <string>

#include "capacity/ids.h"

// The system's users. A lookup can go over the network, and so be slow, or fail for a while.
namespace capacity {

std::optional<std::string> find_user_name(Uid uid);
// A number that is nobody's name is taken for a uid.
std::optional<Uid> find_user(const std::string& name);

}  // namespace capacity
