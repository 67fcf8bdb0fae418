#include "reconcile/releases.h"

#include <algorithm>

namespace capacity::reconciling {
namespace {

constexpr std::size_t kAttemptsKept = 20;

void begin_release(Fleet& fleet, const Order& order, const std::string& reason, Time now) {
  fleet.update(order, [&](Order& next) {
    next.state = Order::State::kReleasing;
    next.withdrawn = now;
    next.reason = reason;
    next.delay.reset();
    next.expected.reset();
  });
}

}  // namespace

void release(Fleet& fleet, Effects& out, const Machine& machine, const std::string& reason) {
  if (!machine.usable()) return;
  out.log(machine.stint.source, fleet.order_of(machine).purpose,
          fmt::format("releasing machine {}: {}", machine.id.name, reason));
  fleet.update(machine, [&](Machine& next) {
    next.state = Machine::State::kReleasing;
    next.since = out.now;
    next.reason = reason;
    next.claim.reset();
    next.earmark.reset();
  });
}

void retire(Fleet& fleet, const Machine& machine, const std::string& reason) {
  fleet.update(machine, [&](Machine& next) {
    next.retiring = true;
    next.idled_out = false;
    next.reason = reason;
  });
}

void withdraw(Fleet& fleet, Sourcing& sourcing, Effects& out, const Order& order,
              const std::string& reason) {
  record_attempt(sourcing, out, order, reason);
  begin_release(fleet, order, reason, out.now);
  for (const auto* machine : fleet.machines_of(order)) release(fleet, out, *machine, order.reason);
}

void release_order_if_empty(Fleet& fleet, const Machine& machine, Time now) {
  if (machine.usable() || !fleet.order_of(machine).delivered()) return;
  const Order& order = fleet.order_of(machine);
  // An order of many machines is judged once, for its first.
  if (fleet.machines().lower_bound({order.key})->first != machine.id) return;
  if (std::ranges::all_of(fleet.machines_of(order), &Machine::may_be_deleted))
    begin_release(fleet, order, machine.reason, now);
}

void add_attempt(std::vector<Attempt>& attempts, const Order& order, std::string outcome) {
  // A retry that fares the same replaces its predecessor, so a long wait keeps a short list.
  std::erase_if(attempts, [&](const Attempt& old) {
    return old.source == order.source && old.zone == order.zone &&
           (old.time == order.created || old.outcome == outcome);
  });
  if (attempts.size() >= kAttemptsKept) attempts.erase(attempts.begin());
  attempts.insert(std::ranges::upper_bound(attempts, order.created, {}, &Attempt::time),
                  {order.created, order.source, order.zone, std::move(outcome)});
}

void record_attempt(Sourcing& sourcing, Effects& out, const Order& order, std::string outcome) {
  out.log(order.source, order.purpose, fmt::format("order {}: {}", order.key.value, outcome));
  if (sourcing.searches.contains(order.purpose))
    add_attempt(sourcing.searches.edit(order.purpose).attempts, order, std::move(outcome));
}

}  // namespace capacity::reconciling
