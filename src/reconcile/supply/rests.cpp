#include <algorithm>

#include "reconcile/pass.h"

// Spares a source and zone that has refused an order from being asked again and again.
namespace capacity::reconciling {
namespace {

// A crowd of waiting jobs would otherwise all be ordered, and refused, each time one place is free.
constexpr int kFirstTrials = 4;
constexpr Seconds kTimeOnTrial = 10min;

// Only a prepaid source, which has an end of its own, can refuse a job for its length.
Seconds length_that_counts(const Source& source, Seconds needed) {
  return source.traits.prepaid ? needed : 0s;
}

const Rest* last_rest(Pass& pass, const Source& source, const std::string& zone) {
  const auto& rests = pass.state.sources[source.name].rests;
  const auto rest = rests.find(zone);
  return rest == rests.end() ? nullptr : &rest->second;
}

// Each order that is accepted makes room for two more.
int count_trials(const State& state, const Source& source, const std::string& zone, Ask ask,
                 Time since) {
  int trials = kFirstTrials;
  for (const auto& [key, order] : state.orders) {
    if (order.source != source.name || order.zone != zone || order.created < since ||
        Ask{order.count, length_that_counts(source, order.needed)} != ask) {
      continue;
    }
    if (order.state < Order::State::kReleasing)
      trials += order.state < Order::State::kQueued ? -1 : 1;
  }
  return trials;
}

}  // namespace

void rest_source(Pass& pass, const Order& order, CloudError::Kind kind, std::string reason) {
  auto& rest = pass.state.sources[order.source].rests[order.zone];
  const bool shortage = kind == CloudError::Kind::kNoCapacity;
  const bool resting = rest.until > pass.now;
  // Orders that were refused together count as one refusal.
  if (!resting) ++rest.refusals;
  const Seconds backoff = (shortage ? 5s : 15s) * (1 << std::min(rest.refusals - 1, 6));
  rest.until = std::max(rest.until, pass.now + std::min<Seconds>(backoff, shortage ? 1min : 10min));
  rest.count = resting ? std::min(rest.count, order.count) : order.count;
  const auto needed = length_that_counts(*find_source(pass.config, order.source), order.needed);
  rest.needed = resting ? std::min(rest.needed, needed) : needed;
  rest.reason = std::move(reason);
}

// The refusal is remembered, so that the needs that it held back return a few at a time.
void end_rest(Pass& pass, const Order& order) {
  auto& rests = pass.state.sources[order.source].rests;
  const auto rest = rests.find(order.zone);
  if (rest == rests.end()) return;
  rest->second.until = std::min(rest->second.until, pass.now);
  rest->second.refusals = 0;
}

const Rest* rest_against(Pass& pass, const Source& source, const std::string& zone, Ask ask) {
  const auto* rest = last_rest(pass, source, zone);
  const bool applies = rest != nullptr && rest->until > pass.now && ask.count >= rest->count &&
                       ask.needed >= rest->needed;
  return applies ? rest : nullptr;
}

bool refuses(const SourceState& health, const std::optional<std::string>& zone) {
  return std::ranges::any_of(health.rests, [&](const auto& entry) {
    return entry.second.refusals > 0 && (!zone || entry.first == *zone);
  });
}

bool take_trial(Pass& pass, const Source& source, const std::string& zone, Ask ask) {
  const auto* rest = last_rest(pass, source, zone);
  // If it still rests, this order is smaller than any that was refused.
  if (rest == nullptr || pass.now < rest->until || pass.now >= rest->until + kTimeOnTrial)
    return true;
  // Each size has trials of its own, or those that cannot fit would starve one that can.
  ask.needed = length_that_counts(source, ask.needed);
  const auto [left, is_new] = pass.trials.try_emplace({rest, ask.count, ask.needed});
  if (is_new) left->second = count_trials(pass.state, source, zone, ask, rest->until);
  return left->second-- > 0;
}

}  // namespace capacity::reconciling
