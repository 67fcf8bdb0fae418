#pragma once

#include <string_view>

namespace capacity {

// Tells the service manager a state such as "READY=1", if it asked for that, as sd_notify does.
void notify_systemd(std::string_view state);

}  // namespace capacity
