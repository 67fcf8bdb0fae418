#include "reconcile/supply/rests.h"

#include <algorithm>

namespace capacity::reconciling {
namespace {

// A crowd of waiting jobs would otherwise all be ordered, and refused, each time one place is free.
constexpr int kFirstTrials = 4;
constexpr Seconds kTimeOnTrial = 10min;

// Only a prepaid source, which has an end of its own, can refuse a job for its length.
Seconds length_that_counts(const Source& source, Seconds needed) {
  return source.traits.prepaid ? needed : 0s;
}

const Rest* last_rest(const SourceState& health, const std::string& zone) {
  const auto rest = health.rests.find(zone);
  return rest == health.rests.end() ? nullptr : &rest->second;
}

// Each order that is accepted makes room for two more.
int count_trials(const Fleet& fleet, const Source& source, const std::string& zone, Ask ask,
                 Time since) {
  int trials = kFirstTrials;
  for (const auto* order : fleet.orders_at(source.name)) {
    if (order->created < since || order->zone != zone || order->state >= Order::State::kReleasing)
      continue;
    if (Ask{order->count, length_that_counts(source, order->needed)} == ask)
      trials += order->state < Order::State::kQueued ? -1 : 1;
  }
  return trials;
}

}  // namespace

void rest_source(const View& view, Sourcing& sourcing, const Order& order, CloudError refusal) {
  auto& rest = sourcing.sources.edit(order.source).rests[order.zone];
  const bool shortage = refusal.kind == CloudError::Kind::kNoCapacity;
  const bool resting = rest.until > view.now;
  // Orders that were refused together count as one refusal.
  if (!resting) ++rest.refusals;
  const Seconds backoff = (shortage ? 5s : 15s) * (1 << std::clamp(rest.refusals - 1, 0, 6));
  rest.until = std::max(rest.until, view.now + std::min<Seconds>(backoff, shortage ? 1min : 10min));
  rest.count = resting ? std::min(rest.count, order.count) : order.count;
  const auto needed = length_that_counts(view.source(order.source), order.needed);
  rest.needed = resting ? std::min(rest.needed, needed) : needed;
  rest.refusal = std::move(refusal);
}

void end_rest(Sourcing& sourcing, const Order& order, Time now) {
  if (last_rest(sourcing.sources.get(order.source), order.zone) == nullptr) return;
  auto& rest = sourcing.sources.edit(order.source).rests.at(order.zone);
  rest.until = std::min(rest.until, now);
  rest.refusals = 0;
}

const Rest* rest_against(const SourceState& health, const std::string& zone, Ask ask, Time now) {
  const auto* rest = last_rest(health, zone);
  const bool applies = rest != nullptr && rest->until > now && ask.count >= rest->count &&
                       ask.needed >= rest->needed;
  return applies ? rest : nullptr;
}

bool refuses(const SourceState& health, const std::optional<std::string>& zone) {
  return std::ranges::any_of(health.rests, [&](const auto& entry) {
    return entry.second.refusals > 0 && (!zone || entry.first == *zone);
  });
}

bool Trials::take(const Fleet& fleet, const SourceState& health, const Source& source,
                  const std::string& zone, Ask ask, Time now) {
  const auto* rest = last_rest(health, zone);
  // If it still rests, this order is smaller than any that was refused.
  if (rest == nullptr || now < rest->until || now >= rest->until + kTimeOnTrial) return true;
  // Each size has trials of its own, or those that cannot fit would starve one that can.
  ask.needed = length_that_counts(source, ask.needed);
  const auto [left, is_new] = left_.try_emplace({rest, ask.count, ask.needed});
  if (is_new) left->second = count_trials(fleet, source, zone, ask, rest->until);
  return left->second-- > 0;
}

}  // namespace capacity::reconciling
