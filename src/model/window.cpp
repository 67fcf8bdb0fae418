#include <date/tz.h>
#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "model/window.h"

namespace capacity {

Window next_occurrence(const Pool& pool, const RecurringWindow& window, const date::time_zone& zone,
                       Time now) {
  Window occurrence{.name = window.name,
                    .pool = pool.name,
                    .lead = window.lead,
                    .machines = window.machines,
                    .accounts = window.accounts,
                    .sources = window.sources,
                    .recurring = true};
  // Yesterday's may still be open.
  auto day = date::floor<date::days>(zone.to_local(now)) - date::days{1};
  for (int tried = 0; tried < 16 && occurrence.to <= now; ++tried, day += date::days{1}) {
    if (!contains(window.days, date::weekday{day}.c_encoding())) continue;
    const auto length = window.to - window.from + (window.to > window.from ? 0s : kDay);
    // When the clocks go back, a time that occurs twice is taken so that the team gets both.
    occurrence.from = zone.to_sys(day + window.from, date::choose::earliest);
    occurrence.to = zone.to_sys(day + window.from + length, date::choose::latest);
  }
  return occurrence;
}

bool is_guaranteed(const Config& config, const Window& window) {
  return !window.booking.empty() ||
         std::ranges::any_of(window.sources, [&](const std::string& name) {
           const auto* source = find_source(config, name);
           return source != nullptr && source->traits.prepaid && !source->traits.bookable;
         });
}

Result<Window> admit_window(const Config& config, const std::vector<Window>& others, Window window,
                            Time now) {
  constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789-_";
  if (window.name.empty() || window.name.size() > 40 ||
      window.name.find_first_not_of(kNameLetters) != std::string::npos) {
    return fail("a window's name has 1 to 40 small letters, digits, '-' or '_'");
  }
  const auto* pool = find_pool(config, window.pool);
  if (pool == nullptr || pool->sources.empty()) {
    return fail("there is no cloud pool '{}'; `scapacity status` lists them",
                one_line(window.pool));
  }
  if (window.to <= window.from || window.to <= now || window.to > now + kLongestDuration) {
    return fail("a window must end after it starts, in the future and within ten years");
  }
  if (window.lead < 0s) return fail("a window's lead cannot be negative");
  if (window.accounts.empty()) return fail("name the team's accounts; the first pays");
  for (auto& account : window.accounts) {
    account = lower(account);  // as Slurm stores them
    if (!pool->allow_accounts.empty() && !contains(pool->allow_accounts, account)) {
      return fail("account '{}' may not use pool {}; use one of {}", one_line(account), pool->name,
                  join(pool->allow_accounts, ", "));
    }
  }
  if (window.sources.empty()) window.sources = default_sources(*pool);
  for (const auto& name : window.sources) {
    if (find_source(*pool, name) == nullptr) {
      return fail("pool {} has no source '{}'; `scapacity status` lists them", pool->name,
                  one_line(name));
    }
  }
  int room = pool->max_machines;
  for (const auto& other : others) {
    if (other.name == window.name) {
      return fail("there is a window {} already; cancel it, or choose another name", window.name);
    }
    if (other.pool == window.pool && other.from < window.to && window.from < other.to) {
      room -= other.machines;
    }
  }
  if (window.machines < 1 || window.machines > room) {
    return fail("pool {} has room for {} at that time, given its max_machines and other windows",
                pool->name, counted(std::max(room, 0), "machine"));
  }
  window.recurring = false;
  return window;
}

}  // namespace capacity
