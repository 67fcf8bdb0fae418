#include "providers/ec2/releaser.h"

#include <algorithm>
#include <set>

#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

constexpr Seconds kAskAgainAfter = 10s;
constexpr std::size_t kMostPerTermination = 1000;

// kPermanent would give up the whole order, whose other machines may be running a job.
CloudError release_error(CloudError error) {
  using Kind = CloudError::Kind;
  if (error.kind != Kind::kThrottled && error.kind != Kind::kUnknown) error.kind = Kind::kAuth;
  return error;
}

std::optional<Step> termination_step(const Standing& standing,
                                     const std::map<std::string, CloudResult<>>& outcomes) {
  std::vector<std::string> terminated;
  std::optional<CloudError> error;
  for (const auto& instance : standing.instances) {
    const auto outcome = outcomes.find(instance.id);
    if (outcome == outcomes.end()) continue;
    if (outcome->second) {
      terminated.push_back(instance.id);
    } else if (!has_code(outcome->second.error(), "InvalidInstanceID.NotFound")) {
      error = release_error(outcome->second.error());
    }
  }
  if (terminated.empty() && !error) return std::nullopt;
  return standing.step(terminated.empty() ? "" : "terminated " + join(terminated, ", "), error);
}

// How many machines its reservation should hold, if that is known.
std::optional<int> slots_needed(const Standing& standing) {
  if (!standing.wanted()) return 0;
  if (standing.notes.stage != Notes::Stage::kGranted) return std::nullopt;
  const auto listed = std::ranges::count_if(standing.instances, [](auto& i) { return !i.gone(); });
  return static_cast<int>(listed + std::ssize(standing.unlisted()) - std::ssize(standing.vanished));
}

bool has_ended(const CloudError& error, const Notes& notes, Time now) {
  if (has_code(error, "InvalidCapacityReservationId.NotFound")) {
    return !notes.watch_until || now >= *notes.watch_until;
  }
  return has_code(error, "IncorrectCapacityReservationState");
}

}  // namespace

void Releaser::remember(const std::string& id, const CloudResult<>& outcome) {
  if (outcome || outcome.error().kind == CloudError::Kind::kPermanent) asked_[id] = channel_.now();
}

void Releaser::terminate(std::span<const std::string> ids, Outcomes& outcomes) {
  const auto count = static_cast<int>(ids.size());
  if (ids.empty() || !channel_.api.has_room("TerminateInstances", count)) return;
  FormFields fields;
  for (const auto& id : ids)
    fields.emplace_back(fmt::format("InstanceId.{}", fields.size() + 1), id);
  const CloudResult<> outcome =
      channel_.api.call("TerminateInstances", fields, count).map([](const auto& /*reply*/) {});
  if (!outcome && outcome.error().kind == CloudError::Kind::kPermanent && ids.size() > 1) {
    // One unknown or protected instance stops the whole call.
    terminate(ids.first(ids.size() / 2), outcomes);
    terminate(ids.subspan(ids.size() / 2), outcomes);
    return;
  }
  for (const auto& id : ids) {
    remember(id, outcome);
    outcomes.emplace(id, outcome);
  }
}

std::optional<Step> Releaser::fit_reservation(Standing& standing) {
  auto& notes = standing.notes;
  const auto listed = std::ranges::find_if_not(standing.reservations, &Reservation::failed);
  const bool is_listed = listed != standing.reservations.end();
  const auto id = is_listed ? listed->id : notes.own_reservation;
  const auto slots = slots_needed(standing);
  if (id.empty() || !slots || !is_due(id)) return std::nullopt;
  if (!is_listed && !standing.reservations.empty()) {
    // EC2 failed to fill it, which leaves nothing to cancel.
    notes.own_reservation.clear();
    notes.watch_until.reset();
    return standing.step();
  }
  const bool cancel = *slots == 0;
  if (!cancel && (!is_listed || *slots >= listed->total)) return std::nullopt;

  const auto* action = cancel ? "CancelCapacityReservation" : "ModifyCapacityReservation";
  if (!channel_.api.has_room(action)) return std::nullopt;
  FormFields fields = {{"CapacityReservationId", id}};
  if (!cancel) fields.emplace_back("InstanceCount", std::to_string(*slots));
  const CloudResult<> outcome = channel_.api.call(action, fields).map([](const auto& /*reply*/) {});
  remember(id, outcome);
  if (!outcome && !has_ended(outcome.error(), notes, channel_.now())) {
    return standing.step({}, release_error(outcome.error()));
  }
  if (cancel) {
    asked_[id] = channel_.now();
    notes.own_reservation.clear();
    if (notes.stage == Notes::Stage::kReserved) notes.watch_until.reset();
  }
  if (!outcome) return standing.step();
  return standing.step(cancel ? "cancelled reservation " + id
                              : fmt::format("shrank reservation {} to {}", id, *slots));
}

void Releaser::advance(Survey& survey, std::vector<Step>& steps) {
  const auto now = channel_.now();
  std::erase_if(asked_, [&](const auto& entry) { return now >= entry.second + kAskAgainAfter; });
  std::set<OrderKey> stepped;
  for (const auto& step : steps) stepped.insert(step.key);

  std::vector<std::string> ids;
  for (const auto& standing : survey.orders) {
    if (stepped.contains(standing.order.key)) continue;
    for (const auto& instance : standing.instances) {
      const bool unwanted = !standing.wanted() || contains(standing.order.unwanted, instance.id);
      if (unwanted && !instance.terminating() && is_due(instance.id)) ids.push_back(instance.id);
    }
  }
  ids.resize(std::min(ids.size(), kMostPerTermination));
  Outcomes outcomes;
  terminate(ids, outcomes);

  for (auto& standing : survey.orders) {
    if (stepped.contains(standing.order.key)) continue;
    auto step = termination_step(standing, outcomes);
    if (!step && !backs_off(steps)) step = fit_reservation(standing);
    if (step) steps.push_back(std::move(*step));
  }
}

}  // namespace capacity::ec2
