#pragma once

#include "capacity/order.h"

namespace capacity {

// A release that is refused must be tried again, and must not fail the machines that stay.
inline CloudError release_error(CloudError error) {
  using Kind = CloudError::Kind;
  if (error.kind == Kind::kPermanent) error.kind = Kind::kAuth;
  if (error.kind == Kind::kQuota || error.kind == Kind::kNoCapacity) error.kind = Kind::kUnknown;
  return error;
}

}  // namespace capacity
