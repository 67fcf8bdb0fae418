#include "model/sourcing.h"

namespace capacity {

std::string why_closed(const Source& source, const SourceState& health, Time now) {
  if (source.standing == Source::Standing::kRemoved)
    return "it has left the config, and its machines are given back as their jobs end";
  if (source.standing == Source::Standing::kMoved)
    return "the config has moved it, which takes effect once its last machine has been given back";
  if (!health.cannot_release.empty() || health.paused_until <= now) return health.cannot_release;
  return fmt::format("paused until {}, as {}", format_time(health.paused_until),
                     health.pause_reason);
}

}  // namespace capacity
