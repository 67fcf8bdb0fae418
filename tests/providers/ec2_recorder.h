#pragma once

#include "base/json.h"

namespace capacity::test {

// Takes each kind of EC2 source through everything that makes a call. Returns a list with the
// action, service, target, request, status and reply of each.
Json record_every_aws_call();

}  // namespace capacity::test
