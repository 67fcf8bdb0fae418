#include "reconcile/supply/standby.h"

#include <algorithm>
#include <cmath>

#include "capacity/text.h"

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

double recent_jobs(const Pass& pass, const Pool& pool) {
  const auto found = pass.state.demand.find(pool.name);
  if (found == pass.state.demand.end()) return 0;
  const auto age = std::max(pass.now - found->second.at, 0s);
  return found->second.jobs * std::exp(-ratio(age, horizon_of(pool)));
}

bool has_gone_quiet(const Pass& pass, const Pool& pool, const Demand& demand) {
  return pass.now > demand.at + kQuietHorizons * horizon_of(pool);
}

// A lone job or a first burst is no pattern, and costs no more than it needs.
bool expects_jobs(const Pass& pass, const Pool& pool) {
  const auto found = pass.state.demand.find(pool.name);
  if (following_set(pool) == nullptr || found == pass.state.demand.end()) return false;
  const Demand& demand = found->second;
  return demand.at >= demand.since + horizon_of(pool) && !has_gone_quiet(pass, pool, demand);
}

int headroom(const Pass& pass, const Pool& pool) {
  if (!expects_jobs(pass, pool)) return 0;
  // Arrivals vary by about the root of their number.
  const double machines =
      kHeadroom * std::sqrt(std::max(recent_jobs(pass, pool) - 1, 0.0) / std::max(pool.gpus, 1));
  return std::min(static_cast<int>(machines), pool.semi_static->max_machines);
}

Seconds usual_limit(const Pool& pool) {
  return std::min(pool.default_time, longest_limit(pool, *pool.semi_static) / 2);
}

// `rank` is 1 for the pool's machine that came free last.
Seconds time_held(Pass& pass, const Pool& pool, const Machine& machine, int rank) {
  const Order& order = pass.order_of(machine);
  const auto queued = std::max(machine.lease_end - order.lease - order.created, 0s);
  const double worth = (recent_jobs(pass, pool) + 1) * (1 + ratio(queued, kQueueThatDoubles));
  const double share = kShareHeld * std::sqrt(worth) / std::max(pool.gpus, 1) / rank;
  return std::chrono::duration_cast<Seconds>(horizon_of(pool) * std::min(share, 1.0));
}

Time free_since(const Pass& pass, const Machine& machine) {
  if (machine.state != Machine::State::kServing) return machine.since;
  return std::max(machine.since, pass.node(machine.node)->last_busy);
}

// Our spares may be the very room, quota or reservation that it was refused for want of.
bool is_starved(Pass& pass, const Need& need) {
  if (is_standby(need) || pass.state.searches[need.purpose].since == pass.now) return false;
  return std::ranges::none_of(pass.state.orders, [&](const auto& entry) {
    const Order& order = entry.second;
    return order.open() && order.purpose == need.purpose &&
           !refuses(pass.state.sources[order.source]);
  });
}

bool wants_spares(Pass& pass, const Pool& pool, const std::vector<const Need*>& unmet) {
  return expects_jobs(pass, pool) && std::ranges::none_of(unmet, [&](const Need* need) {
           return need->pool == &pool && is_starved(pass, *need);
         });
}

// The one that came free last is first.
std::vector<Machine*> standing_by(Pass& pass, const Pool& pool, const std::vector<Machine*>& free,
                                  bool with_spares) {
  std::vector<Machine*> machines;
  for (auto* machine : free) {
    if (machine->stint.pool != pool.name || machine->claim || machine->earmark ||
        pass.awaited.contains(machine)) {
      continue;
    }
    const bool stands =
        machine->state == Machine::State::kServing
            ? machine->mode == Mode::kSemiStatic && !pass.leaving.contains(machine->node) &&
                  pass.node(machine->node)->drain == Node::Drain::kNone
            : with_spares && contains(pool.semi_static->sources, machine->stint.source) &&
                  pass.now + usual_limit(pool) + pool.margin <= machine->lease_end;
    if (stands) machines.push_back(machine);
  }
  std::ranges::stable_sort(machines, std::greater{},
                           [&](const Machine* machine) { return free_since(pass, *machine); });
  return machines;
}

constexpr const char* kNoJobCame = "no job came for it";

void retire_idle(Pass& pass, const Pool& pool, Machine& machine) {
  if (!warm_set_can_give(pass, machine, {.pool = &pool})) return;
  // Or it would stand by all over again as a spare.
  machine.retiring = true;
  machine.reason = kNoJobCame;
  pass.power_down_when_idle(machine.node);
}

}  // namespace

void keep_in_service(Machine& machine) {
  if (machine.reason != kNoJobCame) return;
  machine.retiring = false;
  machine.reason.clear();
}

Purpose standby_purpose(const Pool& pool) { return {"standby " + pool.name}; }

void note_demand(Pass& pass, const std::string& partition) {
  const auto found = find_partition(pass.config, partition);
  if (!found || following_set(*found->pool) == nullptr) return;
  const Pool& pool = *found->pool;
  Demand& demand = pass.state.demand[pool.name];
  demand = {.jobs = recent_jobs(pass, pool) + 1,
            .at = pass.now,
            .since = has_gone_quiet(pass, pool, demand) ? pass.now : demand.since};
}

Seconds standby_lease(const Pass& pass, const Pool& pool, const Source& source) {
  // A long lease on prepaid capacity would count against the windows that it backs.
  const bool goes_on = expects_jobs(pass, pool) && !source.traits.prepaid &&
                       contains(pool.semi_static->sources, source.name);
  return goes_on ? pool.semi_static->lease : 0s;
}

void plan_standby(Pass& pass) {
  for (const auto& pool : pass.config.pools) {
    if (headroom(pass, pool) == 0) continue;
    // One at a time, so that a change in the number wanted never costs a place in a queue.
    pass.needs.push_back({.purpose = standby_purpose(pool),
                          .pool = &pool,
                          .mode = Mode::kSemiStatic,
                          .limit = usual_limit(pool),
                          .sources = pool.semi_static->sources});
  }
}

bool lacks_standby(Pass& pass, const Need& need, const std::vector<Machine*>& free,
                   const std::vector<const Need*>& unmet) {
  if (!wants_spares(pass, *need.pool, unmet)) return false;
  const auto missing = headroom(pass, *need.pool) -
                       static_cast<int>(standing_by(pass, *need.pool, free, true).size());
  if (missing != 0) return missing > 0;
  // The next job would bring a withdrawn order straight back.
  return std::ranges::any_of(pass.state.orders, [&](const auto& entry) {
    return entry.second.open() && entry.second.purpose == need.purpose;
  });
}

std::set<const Machine*> hold_standby(Pass& pass, const std::vector<Machine*>& free,
                                      const std::vector<const Need*>& unmet) {
  std::set<const Machine*> held;
  for (const auto& pool : pass.config.pools) {
    if (following_set(pool) == nullptr) continue;
    const int always = headroom(pass, pool);
    int rank = 0;
    for (auto* machine : standing_by(pass, pool, free, wants_spares(pass, pool, unmet))) {
      const auto left = ++rank <= always ? horizon_of(pool)
                                         : free_since(pass, *machine) +
                                               time_held(pass, pool, *machine, rank) - pass.now;
      if (left > 0s && rank <= pool.semi_static->max_machines) {
        held.insert(machine);
        // The time held shrinks while it passes, as the recent jobs age.
        pass.plan.due =
            std::min(pass.plan.due, pass.now + std::min(left - left / 8, horizon_of(pool) / 12));
      } else if (machine->state == Machine::State::kServing) {
        retire_idle(pass, pool, *machine);
      }
    }
  }
  return held;
}

}  // namespace capacity::reconciling
