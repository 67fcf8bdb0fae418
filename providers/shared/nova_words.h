#pragma once

#include <optional>
#include <string_view>

#include "capacity/order.h"
#include "capacity/text.h"

namespace capacity {

// Whether OpenStack's words tell of a quota or of a shortage. Its errors have no codes, and reach
// us in replies, in servers' faults and in Terraform's logs.
inline std::optional<CloudError::Kind> shortage_in_nova_words(std::string_view words) {
  const auto mentions = [plain = lower(words)](std::initializer_list<const char*> phrases) {
    return std::ranges::any_of(
        phrases, [&](const char* phrase) { return plain.find(phrase) != std::string::npos; });
  };
  // A quota comes first, because a build that was retried quotes its last error.
  if (mentions({"quota exceeded", "is over a limit for", "maximum number of ports exceeded",
                "the number of defined ports", "volumelimitexceeded", "exceedsavailablequota"})) {
    return CloudError::Kind::kQuota;
  }
  if (mentions({"no valid host", "exceeded maximum number of retries",
                "no fixed ip addresses available", "is still in use"})) {
    return CloudError::Kind::kNoCapacity;
  }
  return std::nullopt;
}

}  // namespace capacity
