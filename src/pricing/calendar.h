#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/result.h"
#include "capacity/time.h"

namespace capacity::billing {

using Day = std::chrono::sys_days;  // a date in the billing time zone
using Month = std::chrono::year_month;
using LocalTime = std::chrono::local_seconds;

constexpr Time as_utc(LocalTime local) { return Time{local.time_since_epoch()}; }

// From `from` up to, and not including, `to`.
struct Interval {
  Time from;
  Time to;

  bool empty() const { return to <= from; }
  Seconds length() const { return empty() ? 0s : to - from; }
  bool contains(Time time) const { return from <= time && time < to; }
  Interval within(Interval other) const {
    return {std::max(from, other.from), std::min(to, other.to)};
  }
  // The shortest interval that holds both.
  Interval with(Interval other) const {
    return {std::min(from, other.from), std::max(to, other.to)};
  }
  bool operator==(const Interval&) const = default;
};

constexpr Interval kAllTime{from_epoch(0), from_epoch(7'258'118'400)};  // until the year 2200
constexpr Interval kNoTime{kAllTime.to, kAllTime.from};

// A time zone as a plain table of its clock changes.
class Zone {
 public:
  struct Shift {
    Time from;
    Seconds offset;
  };
  // The two differ in the hour that autumn repeats.
  struct Readings {
    Time earliest;
    Time latest;
  };

  Zone() = default;
  // `shifts` is in order of time and not empty. The first also holds for all earlier times.
  Zone(std::string name, std::vector<Shift> shifts);

  const std::string& name() const { return name_; }
  // None in the hour that spring skips.
  std::optional<Readings> read(LocalTime local) const;
  Day day_of(Time time) const;
  Time start_of(Day day) const;
  Interval span_of(Month month) const;
  // "2027-01-31 09:00:00"
  std::string format(Time time) const;

 private:
  std::size_t shift_at(Time time) const;

  std::string name_ = "UTC";
  std::vector<Shift> shifts_{{Time::min(), 0s}};
};

Month month_of(Day day);
// "2027-01"
Result<Month> parse_month(std::string_view text);
std::string format_month(Month month);
// "January"
std::string_view name_of_month(Month month);
// "2027-01-31"
std::optional<Day> parse_day(std::string_view text);
std::string format_day(Day day);

// Reads "2027-01-31T09:00:00", with a T or a space, and with or without the seconds. It remembers
// the months that it has met, since an export has few.
class LocalTimeReader {
 public:
  // To return an optional would take as long as to read the time.
  static constexpr LocalTime kNone = LocalTime::min();
  LocalTime read_or_none(std::string_view text);

 private:
  struct KnownMonth {
    std::uint64_t text = 0;  // "2027-01-"
    Day first;
    int days = 0;
  };

  std::array<KnownMonth, 32> months_;
};

// Seconds or milliseconds since 1970, with any fraction.
std::optional<Time> parse_epoch(std::string_view text);
// A month, a date or a time as people type it, in `zone` unless it has an offset of its own.
Result<Time> parse_moment(std::string_view text, const Zone& zone);

}  // namespace capacity::billing
