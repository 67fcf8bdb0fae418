#pragma once

#include <string>
#include <vector>

#include "capacity/config.h"

namespace date {
class time_zone;
}

namespace capacity {

// One stretch of time for which machines are held for a team.
struct Window {
  std::string name;
  std::string pool;
  Time from;
  Time to;
  Seconds lead{};
  int machines = 0;
  std::vector<std::string> accounts;  // the first pays for time held
  std::vector<std::string> sources;
  bool recurring = false;
  std::string booking;       // the cloud's name for capacity bought for it
  bool unconfirmed = false;  // a purchase was begun, and its outcome is not known

  bool operator==(const Window&) const = default;
  // Machines are being obtained or held.
  bool active(Time now) const { return now >= from - lead && now < to; }
};

// The occurrence that is open at `now`, or else the next.
Window next_occurrence(const Pool& pool, const RecurringWindow& window, const date::time_zone& zone,
                       Time now);
// Whether capacity that the site already holds backs it.
bool is_guaranteed(const Config& config, const Window& window);
// Checks a one-off window against the config and the other windows, and fills in its sources.
Result<Window> admit_window(const Config& config, const std::vector<Window>& others, Window window,
                            Time now);

}  // namespace capacity
