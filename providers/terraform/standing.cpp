#include "providers/terraform/standing.h"

#include <algorithm>

#include "providers/shared/json_fields.h"
#include "providers/shared/listed.h"

namespace capacity::terraform {

CAPACITY_JSON(Notes, version, machines, run, ran, granted, unbuilt, watch_until, remove_after)

namespace {

bool is_unbuilt(const Notes& notes, const std::string& name, const Survey& survey) {
  const auto run = survey.runs.find(notes.run);
  return notes.unbuilt.contains(name) ||
         (!notes.granted && run != survey.runs.end() && run->second.log.unbuilt.contains(name));
}

// For an order that is wanted and not granted yet.
void judge_delivery(const Standing& standing, const Survey& survey, OrderView& view) {
  const auto& notes = standing.notes;
  const auto lacking = std::ranges::find_if(notes.machines, [&](const std::string& name) {
    return !survey.exists(name) || !survey.addresses.contains(name);
  });
  // An instance whose creation failed is among the resources too, so only a run that we followed
  // to its end vouches for it. If the reply that named a run was lost, another is started.
  if (notes.ran && notes.run.empty() && lacking == notes.machines.end()) {
    view.phase = OrderView::Phase::kGranted;
  } else if (notes.ran && lacking != notes.machines.end() && survey.now >= notes.watch_until) {
    view.phase = OrderView::Phase::kFailed;
    view.error = {CloudError::Kind::kPermanent,
                  survey.exists(*lacking)
                      ? fmt::format("{} has no address; set addresses_output, or make its name "
                                    "resolve on the broker's host",
                                    *lacking)
                      : fmt::format("the run made no instance {}; it must be one of the "
                                    "workspace's, with the tag pool",
                                    *lacking)};
  } else if (const auto obstacle = standing.obstacle(survey); obstacle && !notes.ran) {
    view.phase = OrderView::Phase::kQueued;
    view.error = {CloudError::Kind::kUnknown, *obstacle};
  }
}

}  // namespace

bool Survey::is_named(const std::string& name) const {
  return contains(contents.variable.names, name);
}

Standing::Standing(OrderSpec spec, std::string_view source, const std::vector<std::string>& listed)
    : order(std::move(spec)) {
  if (const auto json = json_or_null(order.progress); json.is_object()) {
    notes = json.get<Notes>();
  } else {
    notes.machines = adopted_machines(order, source, listed);
    notes.granted = !notes.machines.empty();
  }
}

bool Standing::is_unwanted(const std::string& name, const Survey& survey) const {
  // One that is lost would otherwise be made again by the next run.
  const bool lost = notes.granted && !survey.exists(name) &&
                    (survey.vanished.contains(name) || !contains(order.machines, name));
  return !wanted() || lost || contains(order.unwanted, name);
}

bool Standing::all_exist(const Survey& survey) const {
  return std::ranges::all_of(notes.machines, [&](const auto& name) { return survey.exists(name); });
}

std::optional<std::string> Standing::obstacle(const Survey& survey) const {
  const auto own = survey.runs.find(notes.run);
  const auto& waiting = own != survey.runs.end() && own->second.needs_person
                            ? notes.run
                            : survey.contents.unconfirmed_run;
  if (!waiting.empty()) return waiting + " waits for someone to confirm or discard it";
  if (survey.contents.locked_by_person) return "someone has locked the workspace";
  return std::nullopt;
}

OrderView Standing::view(const Survey& survey) const {
  using State = CloudMachine::State;
  OrderView view{.key = order.key, .zone = order.zone};
  bool holds_any = !notes.run.empty() || survey.now < notes.watch_until;
  for (const auto& name : notes.machines) {
    holds_any = holds_any || survey.exists(name) || survey.is_named(name);
    const bool removed = is_unwanted(name, survey) && !survey.is_named(name);
    if (survey.exists(name)) {
      view.machines.push_back({.name = name,
                               .state = removed ? State::kEnding : State::kUp,
                               .billed = !is_unbuilt(notes, name, survey)});
      const auto address = survey.addresses.find(name);
      if (address != survey.addresses.end()) view.machines.back().addresses = {address->second};
    } else if (contains(order.machines, name) && (removed || survey.vanished.contains(name))) {
      view.machines.push_back(
          {.name = name, .state = State::kGone, .billed = !notes.unbuilt.contains(name)});
    }
  }
  if (wanted() && notes.granted) {
    view.phase = OrderView::Phase::kGranted;
  } else if (wanted() && !notes.machines.empty()) {
    judge_delivery(*this, survey, view);
  } else if (!holds_any) {
    view.phase = OrderView::Phase::kAbsent;
  }
  return view;
}

Step Standing::step(std::string change, std::optional<CloudError> error) const {
  return {order.key, dump_json(notes), std::move(change), std::move(error)};
}

}  // namespace capacity::terraform
