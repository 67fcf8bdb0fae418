#include "reconcile/need.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::reconciling {
namespace {

bool may_use(const View& view, const Fleet& fleet, const Machine& machine, const Need& need) {
  // A trial job proves the image, so it takes only a machine that was ordered for it.
  if (need.for_jobs() && need.jobs.front()->trial)
    return fleet.order_of(machine).purpose == need.purpose;
  if (!machine.earmark) return true;
  const auto* window = view.window(machine.earmark->window);
  const auto is_for = [&](const Job* job) {
    if (!machine.in_window()) return job->uid == machine.earmark->uid;
    return window != nullptr && contains(window->accounts, job->account);
  };
  if (need.bidder != nullptr) return is_for(need.bidder);
  return need.for_jobs() && std::ranges::all_of(need.jobs, is_for);
}

}  // namespace

Seconds margin_at_join(const Pool& pool) {
  constexpr Seconds kTimeToJoin = 15s;
  return pool.margin - std::min(kTimeToJoin, pool.margin / 4);
}

bool fits(const View& view, const Fleet& fleet, const Machine& machine, const Need& need) {
  const bool its_own =
      fleet.order_of(machine).purpose == need.purpose && (need.for_jobs() || !machine.served());
  const auto time = its_own || machine.claim == need.purpose
                        ? need.least_limit() + margin_at_join(*need.pool)
                        : need.limit + need.pool->margin;
  return view.now + time <= machine.lease_end && contains(need.sources, machine.stint.source) &&
         may_use(view, fleet, machine, need) && !view.is_draining(machine);
}

bool suits(const Order& order, const Need& need) {
  return order.count == need.count && contains(need.sources, order.source) &&
         order.pool == need.pool->name &&
         find_source(*need.pool, order.source)->standing == Source::Standing::kListed &&
         (need.for_window() || order.lease >= lease_needed(*need.pool, need.least_limit()));
}

}  // namespace capacity::reconciling
