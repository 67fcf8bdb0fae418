#include "providers/ec2/standing.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "capacity/text.h"

namespace capacity::ec2 {

NLOHMANN_JSON_SERIALIZE_ENUM(Notes::Stage, {{Notes::Stage::kNew, "new"},
                                            {Notes::Stage::kReserving, "reserving"},
                                            {Notes::Stage::kReserved, "reserved"},
                                            {Notes::Stage::kAnnounced, "announced"},
                                            {Notes::Stage::kLaunched, "launched"},
                                            {Notes::Stage::kGranted, "granted"}})
CAPACITY_JSON(Choices, interfaces, market, tags_volumes)
CAPACITY_JSON(Notes, version, stage, attempts, token, batch, alone, reserved, block,
              own_reservation, reserve_until, watch_until, doubt, choices, platform)

namespace {

// EC2 can accept a launch and then end it, with the error as the instance's reason.
CloudError ended_early(const Instance& instance) {
  const auto& code = instance.reason_code;
  auto kind = CloudError::Kind::kNoCapacity;
  if (code.ends_with("LimitExceeded")) kind = CloudError::Kind::kQuota;
  if (code == "Client.InternalError" || code.starts_with("Client.Invalid")) {
    kind = CloudError::Kind::kPermanent;
  }
  return {kind,
          one_line(fmt::format("{} is {}: {}", instance.id, instance.state, instance.reason))};
}

std::optional<CloudError> misplaced(const Instance& instance, const Standing& standing) {
  if (instance.zone != standing.order.zone) {
    return CloudError{CloudError::Kind::kPermanent,
                      fmt::format("{} was launched in {}, not {}; check the source's subnets",
                                  instance.id, instance.zone, standing.order.zone)};
  }
  // A pending instance may not have been matched with its reservation yet.
  if (standing.notes.reserved && instance.state == "running" && instance.reservation.empty()) {
    return CloudError{CloudError::Kind::kNoCapacity,
                      fmt::format("the reservation is full: EC2 launched {} outside it, as "
                                  "on-demand, so it is being released",
                                  instance.id)};
  }
  return std::nullopt;
}

// A reservation is billed all the time, and a slot that an instance holds is not counted as unused.
bool holds_paid_slot(const Instance& instance, const Standing& standing,
                     const std::vector<Reservation>& all, const std::vector<Reservation>& usable) {
  if (instance.state != "pending" && instance.state != "shutting-down") return false;
  const auto paid = [&](const Reservation& held) {
    return held.active() && held.paid_by_us && held.zone == instance.zone;
  };
  if (!instance.reservation.empty()) {
    const auto home = std::ranges::find(all, instance.reservation, &Reservation::id);
    return home != all.end() && paid(*home);
  }
  // A pending instance may not show its reservation yet.
  return instance.state == "pending" && standing.notes.reserved &&
         (std::ranges::any_of(usable, paid) || std::ranges::any_of(standing.reservations, paid));
}

CloudMachine machine_of(const Instance& instance, const std::vector<Reservation>& reservations) {
  using State = CloudMachine::State;
  CloudMachine machine{.name = instance.id,
                       .addresses = instance.addresses,
                       .started = instance.never_ran() ? std::nullopt : instance.launched,
                       .billed = instance.state == "running"};
  if (!instance.up()) machine.state = instance.gone() ? State::kGone : State::kEnding;
  if (instance.preempted()) machine.state = State::kPreempted;
  const auto home = std::ranges::find(reservations, instance.reservation, &Reservation::id);
  if (home != reservations.end()) machine.ends = home->usable_until();
  return machine;
}

bool awaits_lists(const Standing& standing, Time now) {
  const auto& notes = standing.notes;
  return notes.watch_until && now < *notes.watch_until &&
         std::ssize(standing.instances) < standing.order.count;
}

}  // namespace

Notes read_notes(const std::string& progress) {
  const auto json = Json::parse(progress, nullptr, false);
  return json.is_object() ? json.get<Notes>() : Notes{};
}

std::vector<std::string> Standing::unlisted() const {
  std::set<std::string> names(order.machines.begin(), order.machines.end());
  for (const auto& instance : instances) names.erase(instance.id);
  return {names.begin(), names.end()};
}

std::optional<CloudError> Standing::failure(Time now) const {
  const auto never_listed = [&](const char* what) {
    const auto why = notes.doubt.empty() ? fmt::format("EC2 never listed {}", what) : notes.doubt;
    return CloudError{CloudError::Kind::kNoCapacity, why};
  };
  if (notes.stage == Notes::Stage::kReserved) {
    if (reservations.empty() && !awaits_lists(*this, now)) return never_listed("the reservation");
    if (!reservations.empty() && reservations.front().failed()) {
      return CloudError{CloudError::Kind::kNoCapacity,
                        fmt::format("EC2 could not fill reservation {}", reservations.front().id)};
    }
  }
  if (notes.stage != Notes::Stage::kLaunched) return std::nullopt;
  for (const auto& instance : instances) {
    if (!instance.up()) return ended_early(instance);
    if (auto error = misplaced(instance, *this)) return error;
  }
  if (std::ssize(instances) < order.count && !awaits_lists(*this, now)) {
    return never_listed("the instances that it launched");
  }
  return std::nullopt;
}

bool Standing::all_running() const {
  return std::ssize(instances) >= order.count &&
         std::ranges::all_of(instances, [](const auto& i) { return i.state == "running"; });
}

bool Standing::absent(Time now) const {
  return notes.token.empty() && notes.own_reservation.empty() && !awaits_lists(*this, now) &&
         unlisted().size() == vanished.size() && std::ranges::all_of(instances, &Instance::gone) &&
         std::ranges::all_of(reservations, &Reservation::failed);
}

OrderView Standing::view(const std::vector<Reservation>& all,
                         const std::vector<Reservation>& usable, Time now) const {
  OrderView view{.key = order.key, .zone = order.zone};
  for (const auto& instance : instances) {
    auto& machine = view.machines.emplace_back(machine_of(instance, all));
    if (holds_paid_slot(instance, *this, all, usable)) machine.billed = true;
  }
  for (const auto& name : vanished) view.machines.push_back({name, CloudMachine::State::kGone});
  if (wanted()) view.error = failure(now);
  if (view.error) {
    view.phase = OrderView::Phase::kFailed;
  } else if (wanted() && notes.stage == Notes::Stage::kGranted) {
    view.phase = OrderView::Phase::kGranted;
  } else if (absent(now)) {
    view.phase = OrderView::Phase::kAbsent;
  }
  return view;
}

Step Standing::step(std::string change, std::optional<CloudError> error) const {
  return {order.key, dump_json(notes), std::move(change), std::move(error)};
}

bool backs_off(const std::vector<Step>& steps) {
  using Kind = CloudError::Kind;
  return std::ranges::any_of(steps, [](const Step& step) {
    return step.error && (step.error->kind == Kind::kThrottled ||
                          step.error->kind == Kind::kUnknown || step.error->kind == Kind::kAuth);
  });
}

}  // namespace capacity::ec2
