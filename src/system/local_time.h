#pragma once

#include <string>
#include <string_view>

namespace capacity {

// The broker writes times in UTC, as format_time does. This shows each of them in the reader's own
// zone: "16:40" today, and "2027-01-02 16:40" on another day.
std::string with_local_times(std::string_view text);

}  // namespace capacity
