#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "capacity/time.h"

namespace capacity {

// A date as it was written, before any time zone is applied.
struct Stamp {
  std::chrono::local_seconds local;
  bool has_clock = false;
  std::optional<Seconds> offset;  // from UTC

  // None if it has no offset of its own.
  std::optional<Time> time() const {
    return offset ? std::optional(Time{local.time_since_epoch() - *offset}) : std::nullopt;
  }
};

// Reads "2027-01-31", "2027/1/31 9:00", "31-Jan-2027 09:00:00.5 UTC", "20270131T090000+0100" and
// their like. Any fraction of a second is dropped. It refuses what has two meanings, such as
// 03/11/2027 or the zone CST.
std::optional<Stamp> parse_stamp(std::string_view text);

}  // namespace capacity
