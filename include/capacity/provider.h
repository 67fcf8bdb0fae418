#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "capacity/config.h"
#include "capacity/order.h"

namespace capacity {

template <class T = void>
using CloudResult = tl::expected<T, CloudError>;

// One line of `scapacity check`.
struct Finding {
  enum class Level { kOk, kWarning, kError };
  Level level = Level::kOk;
  std::string what;
  std::string fix;
};

// What a cloud says of one right that a source may need.
struct Right {
  std::string name;       // the cloud's own: "compute.instances.delete", "ec2:TerminateInstances"
  bool releases = false;  // without it, something that costs money could not be ended
  bool held = false;
};

// Those of `names` that the cloud has given no answer for.
inline std::vector<std::string> unanswered(std::vector<std::string> names,
                                           const std::vector<Right>& rights) {
  for (const auto& right : rights) std::erase(names, right.name);
  return names;
}

struct OfferQuery {
  int machines = 0;
  Time from;
  Time to;
};

// Future capacity that can be bought for a window.
struct Offer {
  std::string id;  // the provider's own; book() needs nothing else
  std::string zone;
  int machines = 0;
  Time from;
  Time to;  // the last moment at which machines are usable
  Money price;
  bool price_is_estimate = false;
  std::string cancelling;  // the rules, in a sentence
};

// Gets and returns one source's machines. One thread calls it, in rounds: observe, advance, and
// then the steps are committed. It keeps nothing that a restart must not lose, and never sleeps.
class Provider {
 public:
  virtual ~Provider() = default;

  // The whole truth or an error, never part of it. Changes nothing.
  virtual CloudResult<Observation> observe(const std::vector<OrderSpec>& orders) = 0;

  // Takes each order at most one step towards its goal, and reports only those it did something
  // for. A step with no error starts the next round at once. The broker may die before a step is
  // committed, so a call that is unsafe to repeat is announced in `progress` one step earlier.
  virtual std::vector<Step> advance(const std::vector<OrderSpec>& orders,
                                    const Observation& seen) = 0;

  // Asks the cloud whether this source can work as configured. Changes nothing.
  virtual std::vector<Finding> check() = 0;

  // Asks the cloud, without spending, for the right to each call that this source may make. Those
  // that release come first. A right that the cloud cannot answer for is left out, never guessed:
  // the broker orders nothing while one that releases is not held.
  virtual CloudResult<std::vector<Right>> rights() { return {}; }
  // The releasing rights that the cloud can answer for only while the source holds something.
  virtual std::vector<std::string> late_rights() const { return {}; }

  // The error says what rules an offer out, and what would work.
  virtual CloudResult<std::vector<Offer>> offers(const OfferQuery& /*query*/) {
    return tl::unexpected(CloudError{CloudError::Kind::kPermanent, "it cannot be booked ahead"});
  }
  // Spends money, so it is called once, for an admin. Later orders that fall within the booking
  // are launched into it. Returns the cloud's name for it.
  virtual CloudResult<std::string> book(const Offer& /*offer*/, const OrderKey& /*key*/) {
    return tl::unexpected(CloudError{CloudError::Kind::kPermanent, "it cannot be booked ahead"});
  }
};

// The smallest grant that lets the broker use some sources, ready to apply.
struct Policy {
  std::string json;  // the cloud's own form
  std::string terraform;
  std::vector<std::string> notes;  // how to apply it, and what it cannot limit
};

// A machine type, as the cloud advertises it.
struct MachineShape {
  int cpus = 0;
  std::int64_t memory_mb = 0;
  std::string gpu;  // in the cloud's words; empty if it does not say
  int gpus = 0;
  int threads_per_core = 0;  // 0 if it is not known; `cpus` counts threads
  int sockets = 0;           // the same
};

struct CloudContext {
  std::string install_id;
  CloudConfig config;
  std::function<Time()> now;
  std::vector<Pool> pools;  // the whole config's, for what sources of different pools share
};

// One [cloud.NAME]: the credentials and rate limits that its sources' threads share. Making one
// does no I/O, so a bad credential disables only the calls that need it.
class Cloud {
 public:
  virtual ~Cloud() = default;
  // The provider copies what it needs, and must not outlive the cloud.
  virtual std::unique_ptr<Provider> make_provider(const Pool& pool, const Source& source) = 0;
  // For all the sources in this cloud. It does no I/O and needs no credentials.
  virtual Result<Policy> policy(const std::vector<Source>& /*sources*/) const {
    return fail("this kind of cloud has no policy to print");
  }
  virtual Result<MachineShape> shape(const std::string& /*machine_type*/,
                                     const std::string& /*zone*/) {
    return fail("this kind of cloud has no list of machine types");
  }
};

}  // namespace capacity
