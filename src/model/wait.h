#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/order.h"

namespace capacity {

// The name of the one budget that jobs share if they name no account, or one that is made up.
inline constexpr std::string_view kNoAccount = "(none)";

// Why a need has no machines yet.
struct Wait {
  enum class Kind {
    kNothing,     // It has its machines, or nothing is known yet.
    kOrders,      // It has an order at each of `places`.
    kCapacity,    // None of `places` can be asked now.
    kTurn,        // Other orders are finding out whether a refusal still holds.
    kBoot,        // `count` machines from the source `name` are booting.
    kHandOver,    // Its machine is leaving another node.
    kSiblings,    // The other components of its heterogeneous job lack machines.
    kPause,       // The admin `by` paused the pool `name` at `since`, for `reason`.
    kRoomInPool,  // The pool `name` holds its `count` machines.
    kRoomInSet,   // The warm set of the partition `name` is full.
    kTally,       // The month's spending has yet to be added up.
    kBudget,      // The budget `name` has too little left. The site's has no name.
    kCheck,       // A machine of its runs its health check.
  };
  // A source and zone, and how the need stands there.
  struct Place {
    std::string source;
    std::string zone;
    std::string queue;  // The name of the queue that the order waits in, if it does.
    std::optional<CloudError> cause;
    std::optional<Time> expected;

    bool operator==(const Place&) const = default;
  };

  Kind kind = Kind::kNothing;
  std::string name;
  int count = 0;
  std::string by;
  Time since;
  std::string reason;
  bool for_good = false;  // Even the whole budget is too little.
  std::vector<Place> places;

  bool operator==(const Wait&) const = default;
  explicit operator bool() const { return kind != Kind::kNothing; }
};

// Completes "job 42 has waited 14m ...". It is empty for kNothing.
std::string describe(const Wait& wait);
// The clouds' own words for the refusals that describe() only names, one on each line.
std::string details_of(const Wait& wait);
// The first estimate that any of its queues gives.
std::optional<Time> expected_end(const Wait& wait);

// The cloud's words, after "out of stock: " or "over quota: " if that is what they mean.
std::string describe(const CloudError& error);
// Completes "the monthly budget of ...".
std::string describe_budget_owner(const std::string& budget);

}  // namespace capacity
