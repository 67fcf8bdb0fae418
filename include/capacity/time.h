#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "capacity/result.h"

namespace capacity {

using namespace std::chrono_literals;
using Seconds = std::chrono::seconds;
using Time = std::chrono::sys_seconds;  // always UTC

constexpr Seconds kDay = 24h;
constexpr Seconds kLongestDuration = 3650 * kDay;

constexpr Time from_epoch(std::int64_t seconds) { return Time{Seconds{seconds}}; }
constexpr std::int64_t to_epoch(Time time) { return time.time_since_epoch().count(); }

// Reads "90m", "1h30m", "7d" and Slurm's forms, in which a bare number is minutes.
Result<Seconds> parse_duration(std::string_view text);
// "6d23h45m": exact, and read back by parse_duration.
std::string format_duration(Seconds duration);
// "6-23:45:00", as sbatch --time takes it.
std::string format_slurm_duration(Seconds duration);

// RFC 3339, with any fraction and offset.
Result<Time> parse_time(std::string_view text);
// "2027-01-01T00:00:00Z"
std::string format_time(Time time);

}  // namespace capacity
