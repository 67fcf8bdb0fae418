#include "providers/ec2/pacer.h"

#include <algorithm>

namespace capacity::ec2 {

Pacer::Rate Pacer::call_rate(const std::string& action) {
  if (action == "RunInstances") return {3, 1.8};
  if (action == "TerminateInstances") return {90, 4.5};
  if (action.find("CapacityBlock") != std::string::npos) return {9, 0.14};
  if (action.starts_with("Describe") || action.starts_with("Get")) return {80, 18};
  return {45, 4.5};
}

Pacer::Rate Pacer::machine_rate(const std::string& action) {
  return {1000, action == "RunInstances" ? 1.8 : 18};
}

double& Pacer::spent(const std::string& bucket, Rate rate, Time now) {
  auto& state = buckets_[bucket];
  const std::chrono::duration<double> passed = std::max(now - state.at, 0s);
  state = {std::max(0.0, state.tokens - passed.count() * rate.per_second), now};
  return state.tokens;
}

bool Pacer::fits(const std::string& action, int machines, Time now) {
  const auto calls = call_rate(action);
  const auto instances = machine_rate(action);
  // An account whose limit was raised can launch more at once than the usual bucket holds.
  const auto wanted = std::min<double>(machines, instances.burst);
  return spent(action, calls, now) + 1 <= calls.burst &&
         spent(action + " machines", instances, now) + wanted <= instances.burst;
}

bool Pacer::has_room(const std::string& action, int machines, Time now) {
  const std::lock_guard lock(mutex_);
  return fits(action, machines, now);
}

bool Pacer::take(const std::string& action, int machines, Time now) {
  const std::lock_guard lock(mutex_);
  if (!fits(action, machines, now)) return false;
  const auto instances = machine_rate(action);
  spent(action, call_rate(action), now) += 1;
  spent(action + " machines", instances, now) += std::min<double>(machines, instances.burst);
  return true;
}

void Pacer::give_back(const std::string& action, int machines, Time now) {
  const std::lock_guard lock(mutex_);
  auto& tokens = spent(action + " machines", machine_rate(action), now);
  tokens = std::max(0.0, tokens - machines);
}

void Pacer::drain(const std::string& action, Time now) {
  const std::lock_guard lock(mutex_);
  spent(action, call_rate(action), now) = call_rate(action).burst;
}

}  // namespace capacity::ec2
