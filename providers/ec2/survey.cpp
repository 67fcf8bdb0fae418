#include "providers/ec2/survey.h"

#include <algorithm>

#include "providers/ec2/launch_template.h"

namespace capacity::ec2 {
namespace {

// Gives each instance, and each reservation made for an order, to its order or to a stray.
void share_out(Survey& survey, const std::vector<Instance>& instances, const Tags& marks) {
  std::map<OrderKey, Standing*> asked;
  for (auto& standing : survey.orders) asked[standing.order.key] = &standing;
  std::map<OrderKey, Standing> strays;
  const auto owner = [&](const OrderKey& key, const std::string& zone) -> Standing& {
    if (const auto found = asked.find(key); found != asked.end()) return *found->second;
    auto& stray = strays[key];
    stray.order = {.key = key, .goal = OrderSpec::Goal::kGone, .zone = zone};
    return stray;
  };
  for (const auto& instance : instances) {
    if (instance.order && (!instance.gone() || asked.contains(*instance.order))) {
      owner(*instance.order, instance.zone).instances.push_back(instance);
    }
  }
  for (const auto& reservation : survey.reservations) {
    const auto key = order_of(reservation.tags, 0);
    if (key && reservation.has_tags(marks) && (!reservation.failed() || asked.contains(*key))) {
      owner(*key, reservation.zone).reservations.push_back(reservation);
    }
  }
  for (auto& [key, stray] : strays) survey.strays.push_back(std::move(stray));
}

}  // namespace

CloudResult<Survey> Surveyor::survey(const std::vector<OrderSpec>& orders) {
  Survey survey{.recipe = channel_.recipe()};
  for (const auto& order : orders) survey.orders.push_back({order, read_notes(order.progress)});
  const auto instances = instances_tagged(channel_.api, channel_.marks());
  if (!instances) return tl::unexpected(instances.error());
  if (channel_.source.traits.reservation || (survey.recipe && survey.recipe->reserved)) {
    auto reservations = current_reservations(channel_.api);
    if (!reservations) return tl::unexpected(reservations.error());
    survey.reservations = std::move(*reservations);
    if (const auto found = find_payers(survey); !found) return tl::unexpected(found.error());
  }
  share_out(survey, *instances, channel_.marks());
  return find_unlisted(survey.orders).and_then([&] { return find_usable(survey); }).map([&] {
    return std::move(survey);
  });
}

// A known machine may be missing because its tags were edited, or because it ended over an hour
// ago, or only because the list lags.
CloudResult<> Surveyor::find_unlisted(std::vector<Standing>& orders) {
  std::vector<std::string> ids;
  std::map<std::string, Standing*> owners;
  for (auto& standing : orders) {
    for (const auto& id : standing.unlisted()) {
      ids.push_back(id);
      owners[id] = &standing;
    }
  }
  const auto found = instances_named(channel_.api, ids);
  if (!found) return tl::unexpected(found.error());
  for (const auto& instance : *found) {
    if (const auto owner = owners.extract(instance.id))
      owner.mapped()->instances.push_back(instance);
  }
  std::erase_if(unlisted_since_, [&](const auto& entry) { return !owners.contains(entry.first); });
  const auto now = channel_.now();
  for (const auto& [id, owner] : owners) {
    const auto since = unlisted_since_.try_emplace(id, now).first->second;
    if (now >= since + kLongestLag) owner->vanished.push_back(id);
  }
  return {};
}

// Our account is read from the launch template, which needs no other right or endpoint.
CloudResult<> Surveyor::find_payers(Survey& survey) {
  if (channel_.reserves_per_job() || survey.reservations.empty()) return {};
  const auto now = channel_.now();
  if (account_.empty() && survey.recipe && now >= next_account_query_) {
    const auto found = read_template(channel_.api, *survey.recipe);
    if (found) account_ = found->account;
    // Should it keep failing, the rounds in between still release machines.
    const bool lasting = found || is_lasting(found.error());
    next_account_query_ = now + (lasting ? 10min : 1min);
    if (!lasting) return tl::unexpected(found.error());
  }
  for (auto& held : survey.reservations) {
    held.paid_by_us = account_.empty() || held.payer.empty() || held.payer == account_;
  }
  return {};
}

CloudResult<> Surveyor::find_usable(Survey& survey) {
  if (!survey.recipe || !survey.recipe->reserved || channel_.reserves_per_job()) return {};
  const auto& group = survey.recipe->resource_group;
  const auto now = channel_.now();
  // Each reservation's groups cost a call, so they are asked afresh only when a launch depends on
  // it.
  const bool launching = survey.recipe->spills && std::ranges::any_of(survey.orders, [](auto& s) {
                           return s.wanted() && s.notes.stage == Notes::Stage::kNew;
                         });
  for (const auto& reservation : survey.reservations) {
    if (reservation.failed() || !channel_.could_use(*survey.recipe, reservation)) continue;
    if (!group.empty()) {
      auto& known = memberships_[reservation.id];
      if (launching || known.group != group || now >= known.asked + 1min) {
        const auto member = is_in_group(channel_.api, reservation.id, group);
        if (!member && member.error().kind != CloudError::Kind::kPermanent) {
          return tl::unexpected(member.error());
        }
        // A lasting refusal must not keep machines from being released; check() reports it.
        known = {group, member.value_or(false), now};
      }
      if (!known.member) continue;
    }
    survey.usable.push_back(reservation);
  }
  std::erase_if(memberships_, [&](const auto& entry) { return now > entry.second.asked + 1h; });
  return {};
}

}  // namespace capacity::ec2
