#pragma once

#include <cstdint>
#include <string_view>

#include "capacity/provider.h"
#include "capacity/text.h"

namespace capacity {

// Judges the quota `name` against the pool's size. One machine takes `each` of its `limit`.
inline Finding quota_finding(const Pool& pool, std::string_view name, std::int64_t limit,
                             std::int64_t each) {
  const auto room = limit / std::max<std::int64_t>(each, 1);
  auto what =
      fmt::format("the quota {} is {}, which holds {}", name, limit, counted(room, "such machine"));
  if (room >= pool.max_machines) return {Finding::Level::kOk, std::move(what), ""};
  const auto raise = fmt::format("have it raised to {}", each * pool.max_machines);
  if (room == 0) return {Finding::Level::kError, std::move(what), raise};
  return {Finding::Level::kWarning,
          fmt::format("{}, and pool {} allows {}; a job that needs more cannot use this source",
                      what, pool.name, pool.max_machines),
          raise + ", or lower max_machines"};
}

}  // namespace capacity
