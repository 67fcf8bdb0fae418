#include "capacity/time.h"

#include <date/date.h>
#include <algorithm>
#include <array>

#include "base/stamp.h"
#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::array<std::pair<char, Seconds>, 4> kUnits{
    {{'d', kDay}, {'h', 1h}, {'m', 1min}, {'s', 1s}}};

// Adds `digits` units. Huge counts are clamped so that the caller's range check sees them.
bool add_units(Seconds& total, std::string_view digits, Seconds unit) {
  const auto count = parse_count(trim(digits));
  if (count) total += std::min(*count, kLongestDuration.count() + 1) * unit;
  return count.has_value();
}

std::optional<Seconds> read_units(std::string_view text) {
  Seconds total{};
  for (const auto& [letter, unit] : kUnits) {
    const auto end = text.find(letter);
    if (end == std::string_view::npos) continue;
    if (!add_units(total, text.substr(0, end), unit)) return std::nullopt;
    text.remove_prefix(end + 1);
  }
  return text.empty() ? std::optional(total) : std::nullopt;
}

// M, M:S, H:M:S, D-H, D-H:M or D-H:M:S
std::optional<Seconds> read_slurm_form(std::string_view text) {
  Seconds total{};
  const auto dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  if (has_days && !add_units(total, text.substr(0, dash), kDay)) return std::nullopt;
  const auto fields = split(has_days ? text.substr(dash + 1) : text, ':');
  if (fields.empty() || fields.size() > 3) return std::nullopt;
  std::size_t unit = has_days || fields.size() == 3 ? 1 : 2;
  for (const auto field : fields) {
    if (!add_units(total, field, kUnits.at(unit++).second)) return std::nullopt;
  }
  return total;
}

}  // namespace

Result<Seconds> parse_duration(std::string_view text) {
  const auto clean = lower(trim(text));
  const bool has_units = clean.find_first_of("dhms") != std::string::npos;
  const auto duration = has_units ? read_units(clean) : read_slurm_form(clean);
  if (!duration) {
    return fail("'{}' is not a duration; write it like 90m, 1h30m, 7d or 1-12:00:00",
                one_line(text, 40));
  }
  if (*duration > kLongestDuration) {
    return fail("'{}' is longer than the limit of {}", one_line(text, 40),
                format_duration(kLongestDuration));
  }
  return *duration;
}

std::string format_duration(Seconds duration) {
  std::string text;
  for (const auto& [letter, unit] : kUnits) {
    if (duration < unit) continue;
    text += fmt::format("{}{}", duration / unit, letter);
    duration %= unit;
  }
  return text.empty() ? "0s" : text;
}

std::string format_slurm_duration(Seconds duration) {
  const auto clock = fmt::format("{:02}:{:02}:{:02}", duration / 1h % 24, duration / 1min % 60,
                                 duration / 1s % 60);
  return duration < kDay ? clock : fmt::format("{}-{}", duration / kDay, clock);
}

Result<Time> parse_time(std::string_view text) {
  const auto stamp = parse_stamp(text);
  if (const auto time = stamp ? stamp->time() : std::nullopt) return *time;
  return fail("'{}' is not a time; write it like 2027-01-31T09:00:00Z", one_line(text, 40));
}

std::string format_time(Time time) { return date::format("%FT%TZ", time); }

}  // namespace capacity
