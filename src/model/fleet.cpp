#include "model/fleet.h"

#include <array>

namespace capacity {
namespace {

// An order only goes forward. It serves only once granted, and is gone only once released.
bool is_legal(Order::State from, Order::State to) {
  using enum Order::State;
  if (to <= from) return to == from;
  return to == kServing ? from == kGranted : to != kGone || from == kReleasing;
}

// A machine must leave its node before it is released. Only a stray serves with no boot seen.
bool is_legal(Machine::State from, Machine::State to) {
  using enum Machine::State;
  if (from == kServing) return to == kServing || to == kSpare;
  return to == kGone ? from >= kReleasing : to >= from;
}

}  // namespace

std::string_view state_name(Order::State state) {
  constexpr std::array kNames{"intended", "placed",    "queued", "granted",
                              "serving",  "releasing", "gone"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view state_name(Machine::State state) {
  constexpr std::array kNames{"booting", "spare", "serving", "releasing", "gone"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::vector<const Machine*> Fleet::machines_of(const Order& order) const {
  std::vector<const Machine*> machines;
  for (auto it = machines_.lower_bound({order.key});
       it != machines_.end() && it->first.order == order.key; ++it) {
    machines.push_back(&it->second);
  }
  return machines;
}

int Fleet::size_of(const std::string& pool) const {
  const auto found = sizes_.find(pool);
  return found == sizes_.end() ? 0 : found->second;
}

const Machine* Fleet::serving(const std::string& node) const {
  const auto found = serving_.find(node);
  return found == serving_.end() ? nullptr : found->second;
}

const Order& Fleet::put(Order order) {
  if (const auto* old = orders_.find(order.key)) {
    if (!is_legal(old->state, order.state)) {
      refused_.push_back(fmt::format("order {} cannot go from {} to {}", order.key.value,
                                     state_name(old->state), state_name(order.state)));
      return *old;
    }
    index(*old, false);
  }
  Order& row = orders_.edit(order.key);
  index(row = std::move(order), true);
  return row;
}

const Machine& Fleet::put(Machine machine) {
  const auto* old = machines_.find(machine.id);
  if (old != nullptr && !is_legal(old->state, machine.state)) {
    refused_.push_back(fmt::format("machine {} cannot go from {} to {}", machine.id.name,
                                   state_name(old->state), state_name(machine.state)));
    return *old;
  }
  if (old == nullptr || old->node != machine.node || old->addresses != machine.addresses) ++naming_;
  if (old != nullptr) index(*old, false);
  Machine& row = machines_.edit(machine.id);
  index(row = std::move(machine), true);
  return row;
}

void Fleet::drop(const Order& order) {
  for (const auto* machine : machines_of(order)) {
    index(*machine, false);
    machines_.erase(MachineId(machine->id));
  }
  index(order, false);
  orders_.erase(OrderKey(order.key));
}

void Fleet::settle() {
  orders_.settle();
  machines_.settle();
}

void Fleet::index(const Order& order, bool present) {
  by_source_.mark(order.source, order, present);
  if (order.open()) open_.mark(order.pool, order, present);
}

void Fleet::index(const Machine& machine, bool present) {
  if (machine.state != Machine::State::kGone) sizes_[machine.stint.pool] += present ? 1 : -1;
  if (machine.claim) claimed_.mark(*machine.claim, machine, present);
  if (machine.earmark) earmarked_.mark(machine.earmark->window, machine, present);
  for (const auto& address : machine.addresses) by_address_.mark(address, machine, present);
  if (!machine.serves()) {
    off_duty_.mark(machine.stint.pool, machine, present);
  } else if (present) {
    serving_[machine.node] = &machine;
  } else {
    serving_.erase(machine.node);
  }
}

}  // namespace capacity
