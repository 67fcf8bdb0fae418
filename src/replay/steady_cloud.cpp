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

void SteadyCloud::report(const State& state, Inputs& inputs) {
  for (const auto& [key, order] : state.orders) {
    if (order.state == Order::State::kReleasing) {
      grants_.erase(key);
      show(inputs, order, OrderView::Phase::kAbsent);
      report_of(inputs, order.source).asked.push_back({.key = key, .goal = OrderSpec::Goal::kGone});
    } else if (order.open()) {
      const bool is_new = order.state == Order::State::kIntended;
      if (is_new) grants_[key] = inputs.now + delays_.next(order.source);
      if (grants_.at(key) <= inputs.now) {
        grants_.erase(key);
        deliver(inputs, order);
      } else if (is_new) {
        show(inputs, order, OrderView::Phase::kQueued);
      }
    }
  }
  for (const auto& [id, machine] : state.machines) {
    if (machine.state == Machine::State::kBooting && inputs.now >= machine.since + boot_) {
      inputs.check_ins.push_back({.machine = id, .gpus = machine.stint.gpus});
    } else if (machine.state == Machine::State::kReleasing) {
      const Order& order = state.orders.at(machine.order);
      if (!order.delivered()) continue;
      show(inputs, order, OrderView::Phase::kGranted)
          .machines.push_back({.name = machine.name, .state = CloudMachine::State::kGone});
    }
  }
}

Time SteadyCloud::next_change(const State& state, Time now) const {
  Time next = Time::max();
  for (const auto& [key, order] : state.orders) {
    if (order.state == Order::State::kIntended || order.state == Order::State::kReleasing) {
      return now;
    }
  }
  for (const auto& [key, time] : grants_) next = std::min(next, time);
  for (const auto& [id, machine] : state.machines) {
    if (machine.state == Machine::State::kReleasing) return now;
    if (machine.state == Machine::State::kBooting) next = std::min(next, machine.since + boot_);
  }
  return next;
}

}  // namespace capacity::model
