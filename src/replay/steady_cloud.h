#pragma once

#include "reconcile/reconcile.h"
#include "replay/outcome.h"

namespace capacity::model {

// A cloud that grants every order after its queue delay, and whose machines never fail.
class SteadyCloud {
 public:
  SteadyCloud(const Assumptions& assumed, std::uint64_t stream, std::string pool)
      : boot_(assumed.boot), delays_(assumed, stream), pool_(std::move(pool)) {}

  // Takes the orders that the last pass has made or withdrawn. Call it before the fleet settles.
  void take_orders(const Fleet& fleet);
  // Adds what has changed since the last pass: the providers' reports and the machines' check-ins.
  void report(const Fleet& fleet, Inputs& inputs);
  // When there will next be something to report.
  Time next_change(const Fleet& fleet, Time now) const;

 private:
  Seconds boot_;
  QueueDelays delays_;
  std::string pool_;
  std::map<OrderKey, Time> due_;  // When each order that is open or releasing next has news.
};

}  // namespace capacity::model
