#include "reconcile/supply/ordering.h"

#include <algorithm>

#include "capacity/text.h"
#include "reconcile/releases.h"
#include "reconcile/supply/budget.h"
#include "reconcile/supply/pacing.h"
#include "reconcile/supply/rests.h"
#include "reconcile/supply/room.h"
#include "reconcile/supply/standby.h"

namespace capacity::reconciling {
namespace {

// One source in one zone.
struct Spot {
  const Source* source;
  std::string zone;

  std::string name() const { return source->name + "/" + zone; }
  bool has(const Order* order) const {
    return order->source == source->name && order->zone == zone;
  }
};

// For an obstacle that is ours, and not a cloud's refusal.
CloudError in_our_words(std::string words) {
  return {CloudError::Kind::kPermanent, std::move(words)};
}

struct Ordering {
  const View& view;
  Fleet& fleet;
  Sourcing& sourcing;
  Effects& out;
  Trials trials;

  Seconds lease_for(const Need& need, const Source& source) const {
    if (const auto* set = warm_set(*need.pool, need.mode))
      return std::clamp(set->lease, source.traits.min_lease,
                        source.traits.max_lease.value_or(Seconds::max()));
    if (!need.for_window()) {
      return std::max(lease_wanted(*need.pool, source, need.limit, need.keep),
                      standby_lease(sourcing, *need.pool, source, view.now));
    }
    // A job that starts late in the window may run on past its end.
    const auto overrun = std::max(need.window->to - need.window->from, kDay);
    return lease_wanted(*need.pool, source, need.window->to - view.now + overrun, 0s);
  }

  Ask ask_of(const Need& need) const {
    return {need.count, need.for_window() ? need.window->to - view.now
                                          : lease_needed(*need.pool, need.least_limit())};
  }

  bool is_disabled(const std::string& source) const {
    return sourcing.sources.get(source).disabled.value_or(Time::max()) <= view.now;
  }

  // A reservation guarantees a window only if others leave enough of it free.
  const Window* window_displaced(const Need& need, const Source& source) const {
    if (need.for_window() || !source.traits.prepaid || view.in.windows.empty()) return nullptr;
    const auto& unused = sourcing.sources.get(source.name).unused;
    int free = unused ? unused->count : 0;
    for (const auto* order : fleet.orders_at(source.name)) free -= order->open() ? order->count : 0;
    const auto until = view.now + lease_for(need, source);
    for (const auto& window : view.in.windows) {
      if (!contains(window.sources, source.name) || window.from - window.lead >= until) continue;
      const auto missing = window.machines - static_cast<int>(fleet.earmarked(window.name).size());
      if (missing > 0 && (free -= missing) < need.count) return &window;
    }
    return nullptr;
  }

  // Why this spot cannot be asked now, or none if it can.
  std::optional<CloudError> obstacle(const Need& need, const Spot& spot) const {
    const auto& health = sourcing.sources.get(spot.source->name);
    if (auto why = why_closed(*spot.source, health, view.now); !why.empty())
      return in_our_words(std::move(why));
    if (is_disabled(spot.source->name)) return in_our_words(health.error);
    if (const auto* rest = rest_against(health, spot.zone, ask_of(need), view.now))
      return rest->refusal;
    if (const auto* window = window_displaced(need, *spot.source))
      return in_our_words("kept free for window " + window->name);
    return std::nullopt;
  }

  std::vector<Spot> spots_for(const Need& need, const Orders& live) const {
    std::vector<Spot> spots;
    for (const auto& name : need.sources) {
      const auto* source = find_source(*need.pool, name);
      const auto has_order = [&](const Order* order) { return order->source == name; };
      // A paced need keeps its places, and gives up the second only for what is sure to deliver.
      if (need.paced &&
          (std::ranges::any_of(live, has_order) || (live.size() > 1 && !source->traits.reliable())))
        continue;
      const auto chosen = need.zones.find(name);
      for (const auto& zone : chosen == need.zones.end() ? source->zones : chosen->second)
        spots.push_back({source, zone});
    }
    // Beside a queue, another source is a better bet than another zone of the same.
    if (!live.empty()) {
      std::stable_partition(spots.begin(), spots.end(), [&](const Spot& spot) {
        return spot.source->name != live.front()->source;
      });
    }
    if (!need.for_window()) return spots;
    // A team's multi-node job needs the window's machines in one place.
    for (const auto* machine : fleet.earmarked(need.window->name)) {
      std::stable_partition(spots.begin(), spots.end(),
                            [&](const Spot& spot) { return spot.has(&fleet.order_of(*machine)); });
    }
    return spots;
  }

  // Every spot gets its turn before any is asked again, however short their rests are.
  std::optional<Spot> next_spot(const Need& need, const Orders& live) {
    // With no time to spare, a reliable source is asked again before a queue is asked at all.
    const auto tried =
        is_at_last_call(need) ? std::set<std::string>() : sourcing.searches.at(need.purpose).tried;
    const auto spots = spots_for(need, live);
    for (const bool again : {false, true}) {
      for (const auto& spot : spots) {
        const bool taken =
            std::ranges::any_of(live, [&](const Order* order) { return spot.has(order); });
        if (taken || (!again && tried.contains(spot.name())) || obstacle(need, spot)) continue;
        // It waits for its turn here, since the next source may be dearer.
        const auto& health = sourcing.sources.get(spot.source->name);
        if (!need.for_window() &&
            !trials.take(fleet, health, *spot.source, spot.zone, ask_of(need), view.now))
          return std::nullopt;
        if (again) sourcing.searches.edit(need.purpose).tried.clear();
        return spot;
      }
      // A second place in a queue is given up only for somewhere new.
      if (live.size() > 1 && !need.paced) break;
    }
    return std::nullopt;
  }

  const Order& intend(const Need& need, const Spot& spot) {
    const auto lease = lease_for(need, *spot.source);
    const Order& order = fleet.put(Order{.key = sourcing.new_key(view.in.key_prefix),
                                         .purpose = need.purpose,
                                         .pool = need.pool->name,
                                         .source = spot.source->name,
                                         .zone = spot.zone,
                                         .count = need.count,
                                         .lease = lease,
                                         .needed = std::min(ask_of(need).needed, lease),
                                         .created = view.now});
    sourcing.searches.edit(need.purpose).tried.insert(spot.name());
    record_attempt(
        sourcing, out, order,
        fmt::format("ordered {} for {}", counted(order.count, "machine"), format_duration(lease)));
    return order;
  }

  bool has_had_its_time(const Need& need, const Order& order) const {
    const Source& source = *find_source(*need.pool, order.source);
    if (need.paced && (order.state == Order::State::kQueued ||
                       (is_at_last_call(need) && !source.traits.reliable())))
      return true;
    const auto& wait = source.wait;
    // An order that was handed on is older than its need.
    const auto since = std::max(order.created, sourcing.searches.at(order.purpose).since);
    return is_disabled(order.source) ||
           (wait && order.state == Order::State::kQueued && view.now >= since + *wait);
  }

  Wait wait_at(const Need& need, const Orders& live) const {
    // A retry after a refusal is over in a moment, and the refusal says more.
    const auto is_retry = [&](const Order* order) {
      const auto& health = sourcing.sources.get(order->source);
      return order->state != Order::State::kQueued && health.error.empty() &&
             refuses(health, order->zone);
    };
    const Wait& before = sourcing.searches.at(need.purpose).wait;
    if (before && std::ranges::all_of(live, is_retry)) return before;
    Wait wait{Wait::Kind::kOrders};
    for (const auto* order : live) {
      if (order != live.front() && is_retry(order)) continue;
      auto& place = wait.places.emplace_back(
          Wait::Place{order->source, order->zone, "", order->delay, order->expected});
      if (order->state == Order::State::kQueued) {
        place.queue = find_source(*need.pool, order->source)->traits.queue;
      } else if (const auto& error = sourcing.sources.get(order->source).error; !error.empty()) {
        place.cause = in_our_words(error);
      }
    }
    return wait;
  }

  Wait wait_with_no_order(const Need& need) const {
    const Wait& before = sourcing.searches.at(need.purpose).wait;
    Wait wait{Wait::Kind::kCapacity};
    for (const auto& spot : spots_for(need, {})) {
      auto cause = obstacle(need, spot);
      // Rewriting a crowd's notes at the end of each rest would be much work for slurmctld.
      if (!cause) return before.kind == wait.kind ? before : Wait{Wait::Kind::kTurn};
      wait.places.push_back({spot.source->name, spot.zone, "", std::move(cause)});
    }
    return wait.places.empty() ? Wait{Wait::Kind::kTurn} : wait;
  }

  // Brings `live` up to date, and returns what the need then waits for.
  Wait order_for(const Need& need, Orders& live, Room& room) {
    const auto* pause = pause_of(view.paused, need.pool->name);
    std::erase_if(live, [&](const Order* order) {
      if (pause != nullptr && pause->cancels_orders) {
        withdraw(fleet, sourcing, out, *order, "cancelled by " + pause->by);
      } else if (!suits(*order, need)) {
        withdraw(fleet, sourcing, out, *order, "what is needed has changed");
      }
      return !order->open();
    });
    std::ranges::stable_sort(live, {}, &Order::created);
    if (live.empty() && pause != nullptr)
      return {.kind = Wait::Kind::kPause,
              .name = need.pool->name,
              .by = pause->by,
              .since = pause->since,
              .reason = pause->reason};
    if (live.empty()) {
      if (auto refusal = room.admit(need)) return std::move(*refusal);
    }
    const auto is_overdue = [&](const Order* order) { return has_had_its_time(need, *order); };
    if (pause == nullptr && std::ranges::all_of(live, is_overdue)) {
      if (const auto spot = next_spot(need, live)) {
        if (live.size() > 1) {
          withdraw(fleet, sourcing, out, *live.back(), "its wait is over");
          live.pop_back();
        }
        live.push_back(&intend(need, *spot));
      }
    }
    return live.empty() ? wait_with_no_order(need) : wait_at(need, live);
  }
};

}  // namespace

void place_orders(const View& view, const Scope& scope, const Needs& needs,
                  const std::vector<const Need*>& unmet, const Queues& queues, State& state,
                  Effects& out) {
  Budgets budgets(view, scope, needs, state.fleet, state.sourcing, state.jobs, state.outlook, out);
  Room room(view, scope, needs, queues, budgets, state.fleet, state.sourcing, out);
  Ordering ordering{view, state.fleet, state.sourcing, out};
  for (const auto* need : unmet) {
    auto& live = room.check_out(*need);
    const bool had_none = live.empty();
    state.sourcing.searches.set(need->purpose, &Search::wait,
                                ordering.order_for(*need, live, room));
    if (had_none && !live.empty()) budgets.note_ordered(*need);
    room.check_in(*need);
  }
  if (scope.sweep) budgets.review_pending_jobs();
}

}  // namespace capacity::reconciling
