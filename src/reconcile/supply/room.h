#pragma once

#include <map>
#include <string>
#include <vector>

#include "reconcile/pass.h"
#include "reconcile/supply/budget.h"
#include "reconcile/supply/overtaking.h"

namespace capacity::reconciling {

using Orders = std::vector<Order*>;

// Keeps orders within each pool's and warm set's max_machines, and within the budgets. It lives for
// one pass, and is asked about the needs in turn, the most urgent first.
class Room {
 public:
  Room(Pass& pass, const Queues& queues, Budgets& budgets);

  // A need's open orders. The caller keeps the list up to date.
  Orders& orders_for(const Purpose& purpose) { return open_[purpose]; }
  // How many machines a pool holds or has on order. The caller counts those that it orders.
  int& held_by(const Pool& pool) { return pools_[pool.name].held; }

  // Whether a need with no order may have one. It may have been given an orphan by then. If not,
  // its search says why.
  bool admit(const Need& need);

 private:
  struct PoolRoom {
    int held = 0;
    bool awaited = false;            // by a more urgent need, which smaller ones must not starve
    bool awaited_by_server = false;  // by one that a source could serve at once
    Orders orphans;
  };

  void make_room(const Need& need, PoolRoom& room);
  void hand_on(Order& order, const Need& need, PoolRoom& room);

  Pass& pass_;
  const Queues& queues_;
  Budgets& budgets_;
  std::map<Purpose, Orders> open_;
  std::map<std::string, PoolRoom> pools_;
};

}  // namespace capacity::reconciling
