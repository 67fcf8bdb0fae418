#include "providers/ec2/launcher.h"

#include <algorithm>
#include <map>

#include "capacity/text.h"
#include "providers/ec2/choices.h"
#include "providers/ec2/platform.h"
#include "providers/ec2/reserving.h"
#include "providers/ec2/room.h"

namespace capacity::ec2 {
namespace {

using Stage = Notes::Stage;
using Kind = CloudError::Kind;

// Their keys fill nine of an instance's 50 tags.
constexpr int kLargestBatch = 100;

bool is_shortage(const CloudError& error) {
  return error.kind == Kind::kNoCapacity || error.kind == Kind::kQuota;
}

bool can_repeat(const CloudError& error) {
  return !is_shortage(error) && error.kind != Kind::kPermanent;
}

void enter(Standing& standing, Stage stage, std::optional<Time> watch_until) {
  auto& notes = standing.notes;
  notes.stage = stage;
  notes.watch_until = watch_until;
  notes.token.clear();
  notes.batch.clear();
  notes.choices.reset();
  notes.platform.clear();
}

// Brings the notes up to what the lists show, and tells whether that changed them.
bool catch_up(Standing& standing, Time now) {
  auto& notes = standing.notes;
  // An adopted stray has machines and no notes, and must not read as new while a list lags.
  const bool has_machines = !standing.instances.empty() || !standing.order.machines.empty();
  if (notes.stage < Stage::kLaunched && has_machines) {
    enter(standing, Stage::kLaunched, now + kLongestLag);
  } else if (notes.stage < Stage::kReserved && !standing.reservations.empty()) {
    notes.own_reservation = standing.reservations.front().id;
    enter(standing, Stage::kReserved, now + kLongestLag);
  } else if (notes.stage == Stage::kLaunched && standing.wanted() && standing.all_running()) {
    enter(standing, Stage::kGranted, std::nullopt);
  } else {
    return false;
  }
  return true;
}

CloudResult<Reservation> create_reservation(const Channel& channel, const Standing& standing,
                                            const Result<Recipe>& recipe) {
  if (!recipe) return cloud_error(Kind::kPermanent, recipe.error());
  const auto& notes = standing.notes;
  const auto configured = channel.source.settings.get<std::string>("platform", kUsualPlatform);
  const auto fields =
      reservation_parameters(channel.api, *recipe,
                             {.zone = standing.order.zone,
                              .count = standing.order.count,
                              .until = notes.reserve_until.value_or(Time{}),
                              .platform = notes.platform.empty() ? configured : notes.platform,
                              .token = notes.token,
                              .marks = channel.marks(order_tags({standing.order.key}))});
  if (!fields) return tl::unexpected(fields.error());
  const auto reply = channel.api.call("CreateCapacityReservation", *fields);
  if (!reply) return tl::unexpected(reply.error());
  return read_reservation(reply->document_element().child("capacityReservation"));
}

// A batch asks for as many as fit, so that a shortage fails only the orders beyond that.
Launch announced_launch(const Channel& channel, const Standing& member) {
  const auto& notes = member.notes;
  return {.zone = member.order.zone,
          .least = member.order.count,
          .most = member.order.count * static_cast<int>(notes.batch.size()),
          .token = notes.token,
          .reservation = notes.block.empty() ? notes.own_reservation : notes.block,
          .marks = channel.marks(order_tags(notes.batch)),
          .choices = notes.choices.value_or(unrecorded_choices(channel.source))};
}

struct Launched {
  std::ptrdiff_t machines = 0;
  std::string summary;
};

CloudResult<Launched> run_instances(const Channel& channel, const Launch& launch,
                                    const Result<Recipe>& recipe) {
  const auto call =
      recipe.and_then([&](const Recipe& r) { return launch_call(channel.source, r, launch); });
  if (!call) return cloud_error(Kind::kPermanent, call.error());
  const auto reply = channel.api.call("RunInstances", call->parameters, launch.most);
  if (!reply) return tl::unexpected(reply.error());
  const auto items = reply->document_element().child("instancesSet").children("item");
  return Launched{std::distance(items.begin(), items.end()), call->summary};
}

}  // namespace

std::string Launcher::new_token(Standing& standing) {
  auto token = fmt::format("{}-{}-{}", channel_.install_id.substr(0, 32), standing.order.key.value,
                           ++standing.notes.attempts);
  unsent_.insert(token);
  return token;
}

void Launcher::retract(Standing& standing) {
  enter(standing, standing.notes.own_reservation.empty() ? Stage::kNew : Stage::kReserved,
        std::nullopt);
}

void Launcher::watch(Standing& standing, const std::string& doubt) {
  standing.notes.doubt = doubt;
  const auto next = standing.notes.stage == Stage::kReserving ? Stage::kReserved : Stage::kLaunched;
  enter(standing, next, channel_.now() + kWatchTime);
}

Step Launcher::refused(Standing& standing, const CloudError& error, bool first_try) {
  // Had an earlier try worked, EC2 would have repeated its answer and not spoken of shortage. Any
  // other refusal, such as for an override that has changed since, leaves that open.
  if (first_try || is_shortage(error)) {
    retract(standing);
    return standing.step({}, error);
  }
  watch(standing, error.message);
  return standing.step();
}

void Launcher::withdraw(Survey& survey, std::vector<Step>& steps) {
  std::set<std::string> dropped;
  for (const auto& standing : survey.orders) {
    if (!standing.wanted() && unsent_.erase(standing.notes.token) > 0) {
      dropped.insert(standing.notes.token);
    }
  }
  for (auto& standing : survey.orders) {
    if (dropped.contains(standing.notes.token)) {
      retract(standing);
    } else if (standing.wanted() || standing.notes.token.empty()) {
      continue;
    } else if (!catch_up(standing, channel_.now())) {
      watch(standing, {});
    }
    steps.push_back(standing.step());
  }
}

void Launcher::advance(Survey& survey, std::vector<Step>& steps) {
  platform_.reset();
  std::set<OrderKey> stepped;
  for (const auto& step : steps) stepped.insert(step.key);
  std::map<std::string, Orders> announced;  // by token
  std::map<std::string, Orders> waiting;    // by zone
  const auto now = channel_.now();
  for (auto& standing : survey.orders) {
    if (!standing.wanted() || stepped.contains(standing.order.key) || standing.failure(now))
      continue;
    const auto stage = standing.notes.stage;
    if (catch_up(standing, now)) {
      steps.push_back(standing.step());
    } else if (stage == Stage::kAnnounced) {
      announced[standing.notes.token].push_back(&standing);
    } else if (stage < Stage::kReserved && channel_.reserves_per_job()) {
      if (backs_off(steps)) continue;
      if (auto step = reserve(standing, survey.recipe)) steps.push_back(std::move(*step));
    } else if (stage == Stage::kNew ||
               (stage == Stage::kReserved && !standing.reservations.empty() &&
                standing.reservations.front().active())) {
      waiting[standing.order.zone].push_back(&standing);
    }
  }
  // A zone has one launch under way at a time. Orders that arrive meanwhile share the next.
  for (const auto& [token, members] : announced) {
    const auto& zone = members.front()->order.zone;
    if (!backs_off(steps)) launch(members, survey, waiting[zone], steps);
    waiting.erase(zone);
  }
  for (const auto& [zone, orders] : waiting) announce(orders, survey, steps);
}

std::optional<Step> Launcher::reserve(Standing& standing, const Result<Recipe>& recipe) {
  auto& notes = standing.notes;
  if (notes.stage == Stage::kNew) {
    if (!recipe) return standing.step({}, CloudError{Kind::kPermanent, recipe.error()});
    if (!platform_) platform_ = platform_to_reserve(channel_, read_image(channel_.api, *recipe));
    if (!*platform_) return standing.step({}, platform_->error());
    notes.platform = **platform_;
    notes.stage = Stage::kReserving;
    notes.token = new_token(standing);
    notes.reserve_until = channel_.now() + standing.order.lease;
    return standing.step();
  }
  if (!channel_.api.has_room("CreateCapacityReservation")) return std::nullopt;
  const bool first_try = unsent_.erase(notes.token) > 0;
  const auto made = create_reservation(channel_, standing, recipe);
  if (!made && !can_repeat(made.error())) return refused(standing, made.error(), first_try);
  if (!made) {
    if (first_try && made.error().kind != Kind::kUnknown) unsent_.insert(notes.token);
    return standing.step({}, made.error());
  }
  notes.own_reservation = made->id;
  enter(standing, Stage::kReserved, channel_.now() + kLongestLag);
  return standing.step(fmt::format("created reservation {} for {} in {} until {}", made->id,
                                   counted(standing.order.count, "machine"), standing.order.zone,
                                   format_time(notes.reserve_until.value_or(Time{}))));
}

void Launcher::announce(const Orders& waiting, const Survey& survey, std::vector<Step>& steps) {
  const auto can_share = [&](const Standing& standing) {
    return standing.order.count == 1 && !standing.notes.alone && !channel_.reserves_per_job();
  };
  Orders batch;
  Room room;
  for (auto* standing : waiting) {
    const auto found = survey.recipe ? find_room(standing->order, *survey.recipe, survey.usable)
                                     : cloud_error(Kind::kPermanent, survey.recipe.error());
    if (!found) {
      steps.push_back(standing->step({}, found.error()));
    } else if (batch.empty() ||
               (can_share(*batch.front()) && can_share(*standing) && found->block == room.block &&
                std::ssize(batch) < std::min(kLargestBatch, room.machines))) {
      batch.push_back(standing);
      room = *found;
    }
  }
  if (batch.empty()) return;
  const auto machines = batch.front()->order.count * static_cast<int>(batch.size());
  if (!channel_.api.has_room("RunInstances", machines)) return;
  const auto choices = choose(channel_, *survey.recipe, survey.usable);
  if (!choices) {
    for (const auto* member : batch) steps.push_back(member->step({}, choices.error()));
    return;
  }
  const auto token = new_token(*batch.front());
  std::vector<OrderKey> keys;
  for (const auto* member : batch) keys.push_back(member->order.key);
  for (auto* member : batch) {
    auto& notes = member->notes;
    enter(*member, Stage::kAnnounced, std::nullopt);
    notes.token = token;
    notes.batch = keys;
    notes.reserved = survey.recipe->reserved;
    notes.block = room.block;
    notes.choices = *choices;
    if (!member->reservations.empty()) notes.own_reservation = member->reservations.front().id;
    steps.push_back(member->step());
  }
}

void Launcher::launch(const Orders& members, const Survey& survey, const Orders& waiting,
                      std::vector<Step>& steps) {
  const auto launch = announced_launch(channel_, *members.front());
  const auto batch = members.front()->notes.batch;
  if (!channel_.api.has_room("RunInstances", launch.most)) return;
  const bool first_try = unsent_.erase(launch.token) > 0;
  const auto launched = run_instances(channel_, launch, survey.recipe);
  for (auto* member : members) {
    const auto position = std::ranges::find(batch, member->order.key) - batch.begin();
    if (launched && position < launched->machines) {
      enter(*member, Stage::kLaunched, channel_.now() + kLongestLag);
      steps.push_back(
          member->step(fmt::format("launched {} with RunInstances {}",
                                   counted(member->order.count, "machine"), launched->summary)));
    } else if (launched) {
      retract(*member);
      steps.push_back(member->step());
    } else if (can_repeat(launched.error())) {
      if (first_try && launched.error().kind != Kind::kUnknown) unsent_.insert(launch.token);
      steps.push_back(member->step({}, launched.error()));
    } else if (batch.size() > 1 && is_shortage(launched.error()) &&
               !has_code(launched.error(), "InsufficientInstanceCapacity")) {
      // EC2 may have judged a limit by MaxCount, so one machine could still fit.
      retract(*member);
      member->notes.alone = true;
      steps.push_back(member->step());
    } else {
      steps.push_back(refused(*member, launched.error(), first_try));
    }
  }
  if (launched || !is_shortage(launched.error()) || !members.front()->notes.alone ||
      batch.size() > 1) {
    return;
  }
  // Not even one fits, which answers for the rest of that batch.
  for (const auto* other : waiting) {
    if (other->notes.alone) steps.push_back(other->step({}, launched.error()));
  }
}

}  // namespace capacity::ec2
