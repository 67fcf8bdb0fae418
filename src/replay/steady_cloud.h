#pragma once

#include "reconcile/reconcile.h"
#include "replay/outcome.h"

namespace capacity::model {

// A cloud that grants every order after its queue delay, and whose machines never fail.
class SteadyCloud {
 public:
  SteadyCloud(const Assumptions& assumed, std::uint64_t stream)
      : boot_(assumed.boot), delays_(assumed, stream) {}

  // Adds what has changed since the last pass: the providers' reports and the machines' check-ins.
  void report(const State& state, Inputs& inputs);
  // When there will next be something to report.
  Time next_change(const State& state, Time now) const;

 private:
  Seconds boot_;
  QueueDelays delays_;
  std::map<OrderKey, Time> grants_;  // of the orders in a queue
};

}  // namespace capacity::model
