#include "reconcile/supply/standby.h"

#include <algorithm>
#include <cmath>

#include "capacity/text.h"
#include "reconcile/releases.h"
#include "reconcile/supply/rests.h"
#include "reconcile/supply/warm.h"

// A free machine saves one job its wait whatever its size, and costs by the GPU. So small machines
// are held longer than large ones, the first longer than the tenth, and all longer when jobs are
// frequent. docs/performance.md measures the result.
namespace capacity::reconciling {
namespace {

// After this many horizons with no job, a pool starts afresh.
constexpr int kQuietHorizons = 12;
// Both were fitted to a public trace and resamples of it, whose waste at a given wait is flat
// around these values.
constexpr double kHeadroom = 0.9;
constexpr double kShareHeld = 2.0 / 3;
// A machine that queued this long counts as twice as hard to replace.
constexpr Seconds kQueueThatDoubles = 10min;

const WarmSet* following_set(const Pool& pool) {
  return pool.semi_static && pool.semi_static->follows_demand ? &*pool.semi_static : nullptr;
}

Seconds horizon_of(const Pool& pool) { return *pool.semi_static->idle; }

double ratio(Seconds a, Seconds b) { return std::chrono::duration<double>(a) / b; }

double recent_jobs(const Sourcing& sourcing, const Pool& pool, Time now) {
  const auto found = sourcing.demand.find(pool.name);
  if (found == sourcing.demand.end()) return 0;
  const auto age = std::max(now - found->second.at, 0s);
  return found->second.jobs * std::exp(-ratio(age, horizon_of(pool)));
}

bool has_gone_quiet(const Pool& pool, const Demand& demand, Time now) {
  return now > demand.at + kQuietHorizons * horizon_of(pool);
}

// A lone job or a first burst is no pattern, and costs no more than it needs.
bool expects_jobs(const Sourcing& sourcing, const Pool& pool, Time now) {
  const auto found = sourcing.demand.find(pool.name);
  if (following_set(pool) == nullptr || found == sourcing.demand.end()) return false;
  const Demand& demand = found->second;
  return demand.at >= demand.since + horizon_of(pool) && !has_gone_quiet(pool, demand, now);
}

// How many machines the pool wants free at all times.
int headroom(const Sourcing& sourcing, const Pool& pool, Time now) {
  if (!expects_jobs(sourcing, pool, now)) return 0;
  // Arrivals vary by about the root of their number.
  const double machines =
      kHeadroom *
      std::sqrt(std::max(recent_jobs(sourcing, pool, now) - 1, 0.0) / std::max(pool.gpus, 1));
  return std::min(static_cast<int>(machines), pool.semi_static->max_machines);
}

Seconds usual_limit(const Pool& pool) {
  return std::min(pool.default_time, longest_limit(pool, *pool.semi_static) / 2);
}

}  // namespace

void note_demand(const View& view, Sourcing& sourcing, const std::string& partition) {
  const auto found = find_partition(view.config, partition);
  if (!found || following_set(*found->pool) == nullptr) return;
  const Pool& pool = *found->pool;
  Demand& demand = sourcing.demand[pool.name];
  demand = {.jobs = recent_jobs(sourcing, pool, view.now) + 1,
            .at = view.now,
            .since = has_gone_quiet(pool, demand, view.now) ? view.now : demand.since};
}

Seconds standby_lease(const Sourcing& sourcing, const Pool& pool, const Source& source, Time now) {
  // A long lease on prepaid capacity would count against the windows that it backs.
  const bool goes_on = expects_jobs(sourcing, pool, now) && !source.traits.prepaid &&
                       contains(pool.semi_static->sources, source.name);
  return goes_on ? pool.semi_static->lease : 0s;
}

void plan_standby(const View& view, const Scope& scope, const Sourcing& sourcing, Needs& needs) {
  for (const auto* pool : scope.pools) {
    if (headroom(sourcing, *pool, view.now) == 0) continue;
    // It asks for one at a time, so a change in the number wanted never costs a place in a queue.
    needs.push_back({.kind = Need::Kind::kStandby,
                     .purpose = standby_purpose(pool->name),
                     .pool = pool,
                     .mode = Mode::kSemiStatic,
                     .limit = usual_limit(*pool),
                     .sources = pool->semi_static->sources});
  }
}

// Our spares may be the very room, quota or reservation that a need was refused for want of.
bool Standby::wants_spares(const Pool& pool, const Unmet& unmet) const {
  if (!expects_jobs(sourcing_, pool, view_.now)) return false;
  std::set<Purpose> hopeful;
  for (const auto* order : fleet_.open_orders(pool.name)) {
    if (!refuses(sourcing_.sources.get(order->source))) hopeful.insert(order->purpose);
  }
  return std::ranges::all_of(unmet, [&](const Need* need) {
    return need->pool != &pool || need->kind == Need::Kind::kStandby ||
           need->kind == Need::Kind::kNext || need->kind == Need::Kind::kBid ||
           hopeful.contains(need->purpose) ||
           sourcing_.searches.at(need->purpose).since == view_.now;
  });
}

// The one that came free last is first.
Standby::Machines Standby::standing_by(const Pool& pool, const Machines& left,
                                       bool with_spares) const {
  Machines machines;
  for (const auto* machine : left) {
    const bool stands =
        machine->serves()
            ? machine->mode == Mode::kSemiStatic && !out_.is_leaving(machine->node) &&
                  view_.slurm.node(machine->node)->drain == Node::Drain::kNone
            : with_spares && contains(pool.semi_static->sources, machine->stint.source) &&
                  view_.now + usual_limit(pool) + pool.margin <= machine->lease_end;
    if (stands && !machine->earmark) machines.push_back(machine);
  }
  std::ranges::stable_sort(machines, std::greater{},
                           [&](const Machine* machine) { return free_since(*machine); });
  return machines;
}

Time Standby::free_since(const Machine& machine) const {
  return machine.serves() ? std::max(machine.since, view_.slurm.node(machine.node)->last_busy)
                          : machine.since;
}

// `rank` is 1 for the pool's machine that came free last.
Seconds Standby::time_held(const Pool& pool, const Machine& machine, int rank) const {
  const Order& order = fleet_.order_of(machine);
  const auto queued = std::max(machine.lease_end - order.lease - order.created, 0s);
  const double worth =
      (recent_jobs(sourcing_, pool, view_.now) + 1) * (1 + ratio(queued, kQueueThatDoubles));
  const double share = kShareHeld * std::sqrt(worth) / std::max(pool.gpus, 1) / rank;
  return std::chrono::duration_cast<Seconds>(horizon_of(pool) * std::min(share, 1.0));
}

bool Standby::lacks_machine(const Pool& pool, const Machines& left, const Unmet& unmet) const {
  if (!wants_spares(pool, unmet)) return false;
  const auto missing =
      headroom(sourcing_, pool, view_.now) - std::ssize(standing_by(pool, left, true));
  if (missing != 0) return missing > 0;
  // The next job would bring a withdrawn order straight back.
  return std::ranges::any_of(fleet_.open_orders(pool.name), [](const Order* order) {
    return order->purpose.kind == Purpose::Kind::kStandby;
  });
}

std::set<const Machine*> Standby::hold(const Pool& pool, const Machines& left, const Unmet& unmet) {
  std::set<const Machine*> held;
  if (following_set(pool) == nullptr || left.empty()) return held;
  const int always = headroom(sourcing_, pool, view_.now);
  int rank = 0;
  for (const auto* machine : standing_by(pool, left, wants_spares(pool, unmet))) {
    const auto time = ++rank <= always
                          ? horizon_of(pool)
                          : free_since(*machine) + time_held(pool, *machine, rank) - view_.now;
    if (time > 0s && rank <= pool.semi_static->max_machines) {
      held.insert(machine);
      // The time held shrinks while it passes, as the recent jobs age.
      out_.plan.due =
          std::min(out_.plan.due, view_.now + std::min(time - time / 8, horizon_of(pool) / 12));
    } else if (machine->serves() &&
               warm_set_can_give(view_, fleet_, sourcing_, out_, *machine, Mode::kExclusive, 1)) {
      // Unless it retires, it would stand by all over again once it is a spare.
      retire(fleet_, *machine, "no job came for it");
      fleet_.update(*machine, [](Machine& next) { next.idled_out = true; });
      out_.power_down_when_idle(machine->node);
    }
  }
  return held;
}

}  // namespace capacity::reconciling
