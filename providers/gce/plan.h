#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/order.h"
#include "providers/gce/progress.h"

// What an order's state in Google means, and what to do next. No I/O.
namespace capacity::gce {

struct ResizeRequest {
  std::string state;  // empty if there is none
  std::optional<CloudError> error;
  std::optional<Time> expected;
};

// What was found of one order.
struct Facts {
  std::string zone;
  Progress progress;  // its operation is cleared once that has ended
  std::optional<CloudError> operation_error;
  bool unsent = false;  // announced, and we know for certain that the call has not been made
  bool launch_unknown = false;  // announced, and we have not been able to look for the call
  bool has_template = false;
  bool has_group = false;
  ResizeRequest request;
  std::vector<CloudMachine> machines;  // those that exist
  std::vector<std::string> stopping;   // those of them that are on their way down
  std::vector<CloudMachine> lost;
};

enum class Call {
  kNone,
  kAnnounce,
  kCreateTemplate,
  kCreateGroup,
  kCreateRequest,
  kLaunch,
  kCancelRequest,
  kDeleteMembers,
  kDeleteMachines,
  kDeleteGroup,
  kDeleteTemplate,
};

struct Plan {
  OrderView view;
  Progress progress;
  Call call = Call::kNone;
  std::vector<std::string> machines;  // to delete
  bool still_queued = false;  // its request must be cancelled if its group cannot be deleted
  std::optional<CloudError> setback;  // an operation failed, and will be tried again
};

Plan plan_order(const OrderSpec& order, const Facts& facts, bool queues, Time now);

}  // namespace capacity::gce
