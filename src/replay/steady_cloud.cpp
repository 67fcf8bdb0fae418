#include "replay/steady_cloud.h"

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

void deliver(Inputs& inputs, const Order& order) {
  auto& view = show(inputs, order, OrderView::Phase::kGranted);
  for (int i = 0; i < order.count; ++i) {
    const auto name = fmt::format("{}-{}", order.key.value, i);
    view.machines.push_back({.name = name, .addresses = {name}, .started = inputs.now});
  }
}

}  // namespace

void SteadyCloud::take_orders(const Fleet& fleet) {
  for (const auto& [key, change] : fleet.orders().changes()) {
    const auto state =
        fleet.orders().contains(key) ? fleet.orders().at(key).state : Order::State::kGone;
    if (state == Order::State::kIntended || state == Order::State::kReleasing)
      due_[key] = Time::min();
  }
}

void SteadyCloud::report(const Fleet& fleet, Inputs& inputs) {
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
  for (const auto* machine : fleet.off_duty(pool_)) {
    if (machine->state == Machine::State::kBooting && inputs.now >= machine->since + boot_) {
      inputs.check_ins.push_back({.machine = machine->id, .gpus = machine->stint.gpus});
    } else if (machine->state == Machine::State::kReleasing &&
               fleet.order_of(*machine).delivered()) {
      show(inputs, fleet.order_of(*machine), OrderView::Phase::kGranted)
          .machines.push_back({.name = machine->id.name, .state = CloudMachine::State::kGone});
    }
  }
}

Time SteadyCloud::next_change(const Fleet& fleet, Time now) const {
  Time next = Time::max();
  for (const auto& [key, due] : due_) next = std::min(next, due);
  for (const auto* machine : fleet.off_duty(pool_)) {
    if (machine->state == Machine::State::kReleasing) return now;
    if (machine->state == Machine::State::kBooting) next = std::min(next, machine->since + boot_);
  }
  return next;
}

}  // namespace capacity::model
