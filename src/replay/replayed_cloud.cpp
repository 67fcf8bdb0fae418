#include "replay/replayed_cloud.h"

#include "capacity/pool.h"

namespace capacity::model {
namespace {

CloudReport& report_of(Inputs& inputs, const std::string& source) {
  const auto found = std::ranges::find(inputs.reports, source, &CloudReport::source);
  return found != inputs.reports.end() ? *found
                                       : inputs.reports.emplace_back(CloudReport{.source = source});
}

OrderView& show(Inputs& inputs, const Order& order, OrderView::Phase phase) {
  return report_of(inputs, order.source)
      .seen->orders.emplace_back(OrderView{.key = order.key, .zone = order.zone, .phase = phase});
}

}  // namespace

bool ReplayedCloud::is_preemptible(const std::string& source) const {
  return find_source(config_, source)->traits.preemptible;
}

// A trace has no price for a queue's machines, or for those that are paid for in advance.
const SpotZone* ReplayedCloud::zone_of(const Order& order) const {
  const Traits& traits = find_source(config_, order.source)->traits;
  const auto zone = assumed_.spot.zones.find(order.zone);
  const bool is_traced = traits.preemptible || (traits.reliable() && !traits.prepaid);
  return is_traced && zone != assumed_.spot.zones.end() ? &zone->second : nullptr;
}

void ReplayedCloud::deliver(Inputs& inputs, const Order& order) {
  const auto* zone = zone_of(order);
  if (zone != nullptr && is_preemptible(order.source)) {
    const auto until = zone->available_until(inputs.now);
    if (until <= inputs.now) {
      show(inputs, order, OrderView::Phase::kFailed).error = {CloudError::Kind::kNoCapacity,
                                                              "the trace has no Spot there now"};
      return;
    }
    preemptions_.emplace(until, order.key);
  }
  auto& view = show(inputs, order, OrderView::Phase::kGranted);
  for (int i = 0; i < order.count; ++i) {
    const auto name = fmt::format("{}-{}", order.key.value, i);
    view.machines.push_back({.name = name, .addresses = {name}, .started = inputs.now});
    if (zone != nullptr) priced_in_[name] = zone;
  }
}

Money ReplayedCloud::cost(const Stint& stint, Time until) const {
  const auto zone = priced_in_.find(stint.machine);
  if (zone == priced_in_.end()) return cost_of(stint.price, 1, until - stint.from);
  return zone->second->cost(is_preemptible(stint.source) ? &Offer::spot : &Offer::on_demand,
                            stint.from, until);
}

std::vector<const Machine*> ReplayedCloud::preempt(const Fleet& fleet, Inputs& inputs) {
  std::vector<const Machine*> taken;
  while (!preemptions_.empty() && preemptions_.begin()->first <= inputs.now) {
    const auto* order =
        fleet.orders().find(preemptions_.extract(preemptions_.begin()).value().second);
    if (order == nullptr || !order->delivered()) continue;
    auto& view = show(inputs, *order, OrderView::Phase::kGranted);
    for (const auto* machine : fleet.machines_of(*order)) {
      if (!machine->usable()) continue;
      view.machines.push_back({.name = machine->id.name, .state = CloudMachine::State::kPreempted});
      taken.push_back(machine);
    }
  }
  return taken;
}

void ReplayedCloud::take_orders(const Fleet& fleet) {
  for (const auto& [key, change] : fleet.orders().changes()) {
    const auto state =
        fleet.orders().contains(key) ? fleet.orders().at(key).state : Order::State::kGone;
    if (state == Order::State::kIntended || state == Order::State::kReleasing)
      due_[key] = Time::min();
  }
}

void ReplayedCloud::report(const Fleet& fleet, Inputs& inputs) {
  for (auto& [key, due] : due_) {
    if (due > inputs.now) continue;
    const Order& order = fleet.orders().at(key);
    if (order.state == Order::State::kIntended) due = inputs.now + delays_.next(order.source);
    if (order.state == Order::State::kReleasing) {
      show(inputs, order, OrderView::Phase::kAbsent);
      report_of(inputs, order.source).asked.push_back({.key = key, .goal = OrderSpec::Goal::kGone});
    } else if (due <= inputs.now) {
      deliver(inputs, order);
    } else {
      show(inputs, order, OrderView::Phase::kQueued);
    }
  }
  std::erase_if(due_, [&](const auto& entry) { return entry.second <= inputs.now; });
  for (const auto& pool : config_.pools) {
    for (const auto* machine : fleet.off_duty(pool.name)) report_machine(fleet, *machine, inputs);
  }
}

void ReplayedCloud::report_machine(const Fleet& fleet, const Machine& machine,
                                   Inputs& inputs) const {
  if (machine.state == Machine::State::kBooting && inputs.now >= machine.since + assumed_.boot) {
    inputs.check_ins.push_back({.machine = machine.id, .gpus = machine.stint.gpus});
  } else if (machine.state == Machine::State::kReleasing && fleet.order_of(machine).delivered()) {
    show(inputs, fleet.order_of(machine), OrderView::Phase::kGranted)
        .machines.push_back({.name = machine.id.name, .state = CloudMachine::State::kGone});
  }
}

Time ReplayedCloud::next_change(const Fleet& fleet, Time now) const {
  Time next = preemptions_.empty() ? Time::max() : preemptions_.begin()->first;
  for (const auto& [key, due] : due_) next = std::min(next, due);
  for (const auto& pool : config_.pools) {
    for (const auto* machine : fleet.off_duty(pool.name)) {
      if (machine->state == Machine::State::kReleasing) return now;
      if (machine->state == Machine::State::kBooting)
        next = std::min(next, machine->since + assumed_.boot);
    }
  }
  return next;
}

}  // namespace capacity::model
