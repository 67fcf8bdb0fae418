#include "system/local_time.h"

#include <fmt/chrono.h>

#include "capacity/time.h"
#include "system/clock.h"

namespace capacity {

std::string with_local_times(std::string_view text) {
  constexpr std::size_t kLength = std::string_view("2027-01-02T16:40:00Z").size();
  const auto local = [](Time time) {
    return fmt::localtime(static_cast<std::time_t>(to_epoch(time)));
  };
  const auto today = fmt::format("{:%F} ", local(wall_clock()));
  std::string shown;
  while (!text.empty()) {
    const bool may_be_time = text.size() >= kLength && text[kLength - 1] == 'Z';
    if (const auto time = may_be_time ? parse_time(text.substr(0, kLength)) : fail("")) {
      const auto words = fmt::format("{:%F %R}", local(*time));
      shown += words.substr(words.starts_with(today) ? today.size() : 0);
      text.remove_prefix(kLength);
    } else {
      shown += text.front();
      text.remove_prefix(1);
    }
  }
  return shown;
}

}  // namespace capacity
