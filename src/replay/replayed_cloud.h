#pragma once

#include "reconcile/reconcile.h"
#include "replay/outcome.h"

namespace capacity::model {

// A cloud that grants every order after its queue delay, and whose machines never fail, except that
// a Spot trace has the last word on preemptible sources.
class ReplayedCloud {
 public:
  ReplayedCloud(const Assumptions& assumed, std::uint64_t stream, const Config& config)
      : assumed_(assumed), delays_(assumed, stream), config_(config) {}

  // Takes the orders that the last pass has made or withdrawn. Call it before the fleet settles.
  void take_orders(const Fleet& fleet);
  // Reports the machines whose zones have run out by now, and returns them.
  std::vector<const Machine*> preempt(const Fleet& fleet, Inputs& inputs);
  // Adds what else has changed since the last pass: the providers' reports and the machines'
  // check-ins.
  void report(const Fleet& fleet, Inputs& inputs);
  // When there will next be something to report.
  Time next_change(const Fleet& fleet, Time now) const;
  // What the site pays for a stint up to that time.
  Money cost(const Stint& stint, Time until) const;

 private:
  // The zone whose offers decide on an order, or null.
  const SpotZone* zone_of(const Order& order) const;
  bool is_preemptible(const std::string& source) const;
  void report_machine(const Fleet& fleet, const Machine& machine, Inputs& inputs) const;
  void deliver(Inputs& inputs, const Order& order);

  const Assumptions& assumed_;
  QueueDelays delays_;
  const Config& config_;
  std::map<OrderKey, Time> due_;  // When each order that is open or releasing next has news.
  std::set<std::pair<Time, OrderKey>> preemptions_;
  std::map<std::string, const SpotZone*> priced_in_;  // By machine.
};

}  // namespace capacity::model
