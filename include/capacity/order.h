#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/ids.h"
#include "capacity/time.h"

// What the broker and a provider say to each other about orders.
namespace capacity {

// Sorted by how the broker reacts.
struct CloudError {
  enum class Kind {
    kNoCapacity,  // the order has failed; this source rests in this zone
    kQuota,       // the same, with a longer rest, and the admin is told
    kThrottled,   // back off, then carry on
    kUnknown,     // the call may have worked: observe, then carry on
    kAuth,        // back off, and the admin is told
    kPermanent,   // the order has failed, and will until something is changed
  };
  Kind kind = Kind::kUnknown;
  std::string message;  // the cloud's own code and words; never a secret

  bool operator==(const CloudError&) const = default;
};

// One order as it stands in the ledger.
struct OrderSpec {
  enum class Goal { kUp, kGone };
  OrderKey key;
  Goal goal = Goal::kUp;
  std::string zone;
  int count = 0;
  Seconds lease{};   // to ask for, within the source's bounds
  Seconds needed{};  // a source with an end of its own refuses an order that it cannot hold so long
  Time created;
  // The provider's own notes, as of its last step. It is empty for a new order and for an adopted
  // stray, so tearing down must work from the key and zone alone.
  std::string progress;
  std::vector<std::string> machines;  // every one seen so far and not yet seen gone
  std::vector<std::string> unwanted;  // those to release while the rest stay up
};

struct CloudMachine {
  enum class State {
    kUp,         // starting or running
    kEnding,     // stopped or being deleted: of no use, and not yet gone
    kPreempted,  // taken back by the cloud, and gone
    kGone,       // confirmed: absence from one list that may lag is not enough
  };
  std::string name;
  State state = State::kUp;
  std::vector<std::string> addresses;  // Slurm gets the first; empty until known
  std::optional<Time> started;         // when the cloud began to bill it
  std::optional<Time> ends;            // when the cloud itself will end it
  bool billed = true;  // false in a state that the cloud does not charge for, before or after use
};

struct OrderView {
  enum class Phase {
    kAbsent,   // nothing of it exists, and no call that we may have sent can still create any
    kPlaced,   // being set up or torn down, or not yet known
    kQueued,   // waits in the cloud's queue
    kGranted,  // all its machines were delivered, where they were asked for
    kFailed,   // will never deliver; see `error`
  };
  OrderKey key;
  std::string zone;
  Phase phase = Phase::kPlaced;
  std::vector<CloudMachine> machines;  // one left out is unknown, never gone
  std::optional<CloudError> error;     // why it failed, or why it waits
  std::optional<Time> expected;        // the queue's estimate
};

struct Observation {
  // One for each order asked about, and one for each stray: a key under our install id and this
  // source's name that was not asked about.
  std::vector<OrderView> orders;
  std::optional<int> unused;  // prepaid machines that the site pays for and nothing runs on
  std::optional<int> size;    // all the machines of a reservation, whoever uses them
  std::string detail;         // the provider's own, handed back to advance()
};

// What advance() did for one order.
struct Step {
  OrderKey key;
  std::string progress;  // committed before the next step
  std::string change;    // for the audit log, if the cloud was changed: "created group g"
  std::optional<CloudError> error;
};

}  // namespace capacity
