#include "reconcile/supply/room.h"

#include <utility>

#include "capacity/text.h"
#include "reconcile/supply/orphans.h"

namespace capacity::reconciling {

Room::Room(Pass& pass, const Queues& queues, Budgets& budgets)
    : pass_(pass), queues_(queues), budgets_(budgets) {
  for (auto& [key, order] : pass.state.orders) {
    if (!order.open() || order.stray()) continue;
    auto& orders = open_[order.purpose];
    // Two orders for one need count once.
    if (orders.empty()) pools_[order.pool].held += order.count;
    orders.push_back(&order);
    if (order.orphaned) pools_[order.pool].orphans.push_back(&order);
  }
  for (const auto& [id, machine] : pass.state.machines) {
    if (machine.state == Machine::State::kGone) continue;
    const Order& order = pass.order_of(machine);
    if (!order.open() || order.stray()) ++pools_[order.pool].held;
  }
}

// Withdraws orders that only wait until `need` fits, the least urgent first, or none if it never
// would. A window was promised its machines, so any order gives way to it.
void Room::make_room(const Need& need, PoolRoom& room) {
  int missing = room.held + need.count - need.pool->max_machines;
  std::vector<Orders*> giving_way;
  const auto take = [&](const Purpose& purpose) {
    auto& orders = open_[purpose];
    if (missing <= 0 || orders.empty() || contains(giving_way, &orders)) return;
    giving_way.push_back(&orders);
    missing -= orders.front()->count;
  };
  for (const auto* order : room.orphans) {
    if (order->orphaned) take(order->purpose);
  }
  const bool overtakes =
      need.window != nullptr || (!need.jobs.empty() && !queues_.only_waits(need));
  for (auto other = pass_.needs.rbegin(); overtakes && missing > 0 && other != pass_.needs.rend();
       ++other) {
    if (other->pool != need.pool || other->window != nullptr) continue;
    if (need.window != nullptr || queues_.only_waits(*other)) take(other->purpose);
  }
  if (missing > 0 && need.window == nullptr) return;
  for (auto* orders : giving_way) {
    room.held -= orders->front()->count;
    for (auto* order : std::exchange(*orders, {})) {
      withdraw(pass_, *order,
               need.window != nullptr ? "window " + need.window->name + " needs room"
                                      : "its room went to a job that need not wait");
    }
  }
}

// Gives a need the place in the queue that another has left.
void Room::hand_on(Order& order, const Need& need, PoolRoom& room) {
  for (auto* second : std::exchange(open_[order.purpose], {})) {
    if (second != &order) withdraw(pass_, *second, "no longer needed");
  }
  room.held -= order.count;
  const auto before = std::exchange(order.purpose, need.purpose);
  order.orphaned.reset();
  open_[need.purpose].push_back(&order);
  pass_.log(order.source, before,
            fmt::format("order {}: handed on to {}", order.key.value, need.purpose.value));
  pass_.record_attempt(order, "took over a place in the queue");
}

bool Room::admit(const Need& need) {
  const Pool& pool = *need.pool;
  PoolRoom& room = pools_[pool.name];
  if (auto* orphan = find_orphan(room.orphans, need);
      orphan != nullptr && !warm_set_is_full(pass_, need)) {
    if (!budgets_.admit(need)) return false;
    hand_on(*orphan, need, room);
    return true;
  }
  // Room must not be made in vain.
  const bool is_short = room.held + need.count > pool.max_machines;
  const bool can_be_served = !need.jobs.empty() && !queues_.only_waits(need);
  const bool in_turn = !(can_be_served ? room.awaited_by_server : room.awaited);
  if (need.window != nullptr && !budgets_.admit(need)) return false;
  if (is_short && (need.window != nullptr ||
                   (in_turn && !warm_set_is_full(pass_, need) && budgets_.allows(need)))) {
    make_room(need, room);
  }
  auto& search = pass_.state.searches[need.purpose];
  search.detail.clear();
  if (!in_turn || room.held + need.count > pool.max_machines) {
    if (need.count <= pool.max_machines && in_turn) {
      if (!room.awaited)
        give_up_idle_machines(pass_, need, room.held + need.count - pool.max_machines);
      room.awaited = true;
      room.awaited_by_server = room.awaited_by_server || can_be_served || need.window != nullptr;
    }
    search.reason = fmt::format("for room in pool {}, which may hold {}", pool.name,
                                counted(pool.max_machines, "machine"));
    return false;
  }
  if (warm_set_is_full(pass_, need)) {
    search.reason = fmt::format("for room in {}, which is at its max_machines",
                                partition_name(pool, need.mode));
    return false;
  }
  return need.window != nullptr || budgets_.admit(need);
}

}  // namespace capacity::reconciling
