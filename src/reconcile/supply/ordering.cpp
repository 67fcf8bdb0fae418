#include <algorithm>

#include "capacity/text.h"
#include "model/amend.h"
#include "reconcile/pass.h"
#include "reconcile/supply/budget.h"
#include "reconcile/supply/room.h"
#include "reconcile/supply/standby.h"

// Orders machines for the needs that no spare meets, falling back from source to source.
namespace capacity::reconciling {
namespace {

constexpr std::string_view kForCapacity = "for capacity";

std::string spot_of(const std::string& source, const std::string& zone) {
  return source + "/" + zone;
}

std::string describe_spot(const std::string& source, const std::string& zone) {
  return zone.empty() ? source : fmt::format("{}, {}", source, zone);
}

Seconds lease_for(const Pass& pass, const Need& need, const Source& source) {
  if (const auto* set = warm_set(*need.pool, need.mode)) {
    return std::clamp(set->lease, source.traits.min_lease,
                      source.traits.max_lease.value_or(Seconds::max()));
  }
  if (need.window == nullptr) {
    return std::max(lease_wanted(*need.pool, source, need.limit, need.keep),
                    standby_lease(pass, *need.pool, source));
  }
  // A job that starts late in the window may run on past its end.
  const auto overrun = std::max(need.window->to - need.window->from, kDay);
  return lease_wanted(*need.pool, source, need.window->to - pass.now + overrun, 0s);
}

Seconds needed_for(const Pass& pass, const Need& need) {
  return need.window != nullptr ? need.window->to - pass.now : lease_needed(*need.pool, need.limit);
}

bool is_disabled(Pass& pass, const std::string& source) {
  const auto& disabled = pass.state.sources[source].disabled;
  return disabled && *disabled <= pass.now;
}

// A reservation guarantees a window only if others leave enough of it free.
const Window* window_displaced(Pass& pass, const Need& need, const Source& source) {
  if (need.window != nullptr || !source.traits.prepaid) return nullptr;
  const auto& unused = pass.state.sources[source.name].unused;
  int free = unused ? unused->count : 0;
  for (const auto& [key, order] : pass.state.orders) {
    if (order.open() && order.source == source.name) free -= order.count;
  }
  const auto until = pass.now + lease_for(pass, need, source);
  for (const auto& window : pass.in.windows) {
    if (!contains(window.sources, source.name) || window.from - window.lead >= until) continue;
    const int missing = window.machines - held_for(pass.state, window);
    if (missing > 0 && (free -= missing) < need.count) return &window;
  }
  return nullptr;
}

Ask ask_of(const Pass& pass, const Need& need) { return {need.count, needed_for(pass, need)}; }

// Why this source and zone cannot be asked now; empty if they can.
std::string obstacle(Pass& pass, const Need& need, const Source& source, const std::string& zone) {
  const auto& health = pass.state.sources[source.name];
  if (!health.cannot_release.empty()) return health.cannot_release;
  if (health.paused_until > pass.now) {
    return fmt::format("paused until {}, as {}", format_time(health.paused_until),
                       health.pause_reason);
  }
  if (is_disabled(pass, source.name)) return health.error;
  if (const auto* rest = rest_against(pass, source, zone, ask_of(pass, need))) return rest->reason;
  const auto* window = window_displaced(pass, need, source);
  return window == nullptr ? "" : "kept free for window " + window->name;
}

struct Spot {
  const Source* source;
  std::string zone;
};

std::vector<Spot> spots_for(Pass& pass, const Need& need, const Orders& live) {
  std::vector<Spot> spots;
  for (const auto& name : need.sources) {
    const auto* source = find_source(*need.pool, name);
    for (const auto& zone : source->zones) spots.push_back({source, zone});
  }
  // Beside a queue, another source is a better bet than another zone of the same.
  if (!live.empty()) {
    std::stable_partition(spots.begin(), spots.end(), [&](const Spot& spot) {
      return spot.source->name != live.front()->source;
    });
  }
  // A team's multi-node job needs the window's machines in one place.
  for (const auto& [id, machine] : pass.state.machines) {
    if (need.window == nullptr) break;
    if (!machine.earmark || machine.earmark->window != need.window->name) continue;
    const Order& order = pass.order_of(machine);
    std::stable_partition(spots.begin(), spots.end(), [&](const Spot& spot) {
      return spot.source->name == order.source && spot.zone == order.zone;
    });
  }
  return spots;
}

// Every spot gets its turn before any is asked again, however short their rests are.
std::optional<Spot> next_spot(Pass& pass, const Need& need, const Orders& live) {
  auto& tried = pass.state.searches[need.purpose].tried;
  const auto spots = spots_for(pass, need, live);
  for (const bool again : {false, true}) {
    for (const auto& spot : spots) {
      const bool taken = std::ranges::any_of(live, [&](const Order* order) {
        return order->source == spot.source->name && order->zone == spot.zone;
      });
      if (taken || (!again && tried.contains(spot_of(spot.source->name, spot.zone)))) continue;
      if (!obstacle(pass, need, *spot.source, spot.zone).empty()) continue;
      // It waits for its turn here, since the next source may be dearer.
      if (need.window == nullptr && !take_trial(pass, *spot.source, spot.zone, ask_of(pass, need)))
        return std::nullopt;
      if (again) tried.clear();
      return spot;
    }
    // A second place in a queue is given up only for somewhere new.
    if (live.size() > 1) break;
  }
  return std::nullopt;
}

Order& intend(Pass& pass, const Need& need, const Spot& spot) {
  const OrderKey key{pass.in.key_prefix + std::to_string(++pass.state.orders_made)};
  Order& order = pass.state.orders[key];
  order = {.key = key,
           .purpose = need.purpose,
           .pool = need.pool->name,
           .source = spot.source->name,
           .zone = spot.zone,
           .count = need.count,
           .lease = lease_for(pass, need, *spot.source),
           .created = pass.now};
  order.needed = std::min(needed_for(pass, need), order.lease);
  pass.state.searches[need.purpose].tried.insert(spot_of(order.source, order.zone));
  pass.record_attempt(order, fmt::format("ordered {} for {}", counted(order.count, "machine"),
                                         format_duration(order.lease)));
  return order;
}

bool has_had_its_time(Pass& pass, const Order& order) {
  const auto& wait = find_source(pass.config, order.source)->wait;
  // An order that was handed on is older than its need.
  const auto since = std::max(order.created, pass.state.searches[order.purpose].since);
  return is_disabled(pass, order.source) ||
         (wait && order.state == Order::State::kQueued && pass.now >= since + *wait);
}

// Adds the cloud's words to `details`, and returns the few that say what kind of trouble it is.
std::string in_brief(const std::string& source, const std::string& words,
                     std::vector<std::string>& details) {
  for (const std::string_view kind : {kOutOfStock, kOverQuota}) {
    if (!words.starts_with(kind)) continue;
    details.push_back(fmt::format("{} says{}", source, words.substr(kind.size())));
    return std::string(kind);
  }
  return words;
}

std::string describe_wait(Pass& pass, const Order& order, std::vector<std::string>& details) {
  const auto spot = describe_spot(order.source, order.zone);
  const auto& error = pass.state.sources[order.source].error;
  if (order.state != Order::State::kQueued) {
    return fmt::format("for an answer ({}{})", spot, error.empty() ? "" : ": " + error);
  }
  return fmt::format(
      "in {} ({}{}{})", find_source(pass.config, order.source)->traits.queue, spot,
      order.reason.empty() ? "" : ": " + in_brief(order.source, order.reason, details),
      order.expected ? ", expected " + format_time(*order.expected) : "");
}

void explain_wait(Pass& pass, const Need& need, const Orders& live) {
  auto& search = pass.state.searches[need.purpose];
  // A retry after a refusal is over in a moment, and the refusal says more.
  const auto is_retry = [&](const Order* order) {
    const auto& health = pass.state.sources[order->source];
    return order->state != Order::State::kQueued && health.error.empty() &&
           refuses(health, order->zone);
  };
  if (!live.empty() && !search.reason.empty() && std::ranges::all_of(live, is_retry)) return;
  std::vector<std::string> parts;
  std::vector<std::string> details;
  search.expected.reset();
  for (const auto* order : live) {
    if (order != live.front() && is_retry(order)) continue;
    parts.push_back(describe_wait(pass, *order, details));
    if (!search.expected) search.expected = order->expected;
  }
  if (!parts.empty()) {
    search.reason = join(parts, " and ");
    search.detail = join(details, "\n");
    return;
  }
  for (const auto& spot : spots_for(pass, need, live)) {
    const auto why = obstacle(pass, need, *spot.source, spot.zone);
    if (why.empty()) {
      // Rewriting a crowd's notes at the end of each rest would be much work for slurmctld.
      if (!search.reason.starts_with(kForCapacity))
        search.reason = "for its turn, as a source has refused orders lately";
      return;
    }
    parts.push_back(fmt::format("{}: {}", describe_spot(spot.source->name, spot.zone),
                                in_brief(spot.source->name, why, details)));
  }
  search.reason = fmt::format("{} ({})", kForCapacity, join(parts, "; "));
  search.detail = join(details, "\n");
}

}  // namespace

bool suits(const Order& order, const Need& need) {
  return order.count == need.count && contains(need.sources, order.source) &&
         (need.window != nullptr || order.lease >= lease_needed(*need.pool, need.limit));
}

void withdraw(Pass& pass, Order& order, std::string reason) {
  pass.record_attempt(order, reason);
  order.state = Order::State::kReleasing;
  order.withdrawn = pass.now;
  order.reason = std::move(reason);
  order.expected.reset();
  for (auto* machine : pass.machines_of(order)) release(pass, *machine, order.reason);
}

void place_orders(Pass& pass, const Queues& queues, const std::vector<const Need*>& unmet) {
  Budgets budgets(pass);
  Room room(pass, queues, budgets);
  for (const auto* need : unmet) {
    auto& live = room.orders_for(need->purpose);
    int& held = room.held_by(*need->pool);
    if (!live.empty()) held -= live.front()->count;
    const auto* pause = pause_of(pass.state, need->pool->name);
    std::erase_if(live, [&](Order* order) {
      if (pause != nullptr && pause->cancels_orders) {
        withdraw(pass, *order, "cancelled by " + pause->by);
      } else if (!suits(*order, *need)) {
        withdraw(pass, *order, "what is needed has changed");
      }
      return !order->open();
    });
    std::ranges::stable_sort(live, {}, &Order::created);

    if (live.empty() && pause != nullptr) {
      auto& search = pass.state.searches[need->purpose];
      search.reason = fmt::format("for pool {}, which {} paused at {}", need->pool->name, pause->by,
                                  format_time(pause->since));
      search.expected.reset();
      search.detail.clear();
      continue;
    }
    if (live.empty() && !room.admit(*need)) continue;
    if (pause == nullptr &&
        std::ranges::all_of(live, [&](const Order* o) { return has_had_its_time(pass, *o); })) {
      if (const auto spot = next_spot(pass, *need, live)) {
        if (live.size() > 1) {
          withdraw(pass, *live.back(), "its wait is over");
          live.pop_back();
        }
        live.push_back(&intend(pass, *need, *spot));
      }
    }
    if (!live.empty()) held += need->count;
    explain_wait(pass, *need, live);
  }
  budgets.finish();
}

}  // namespace capacity::reconciling
