#include "providers/ec2/rights.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "providers/ec2/dry_run.h"
#include "providers/ec2/platform.h"
#include "providers/ec2/reserving.h"

namespace capacity::ec2 {
namespace {

using Ids = std::vector<std::string>;

constexpr bool kReleases = true;
// A rule about one machine must not pass for a rule about all.
constexpr std::size_t kMostTried = 3;

// A launch is also judged as ec2:CreateTags and iam:PassRole, and its refusal may say which failed.
std::string refused_action(const CloudError& error, const std::string& action) {
  constexpr std::string_view kLead = "to perform: ";
  const auto& words = error.message;
  const auto lead = words.find(kLead);
  const auto from = lead + kLead.size();
  // A long message has been cut short, perhaps within the name.
  const auto to = lead == std::string::npos ? lead : words.find(' ', from);
  return to == std::string::npos ? "ec2:" + action : words.substr(from, to - from);
}

CloudResult<Ids> running_instances(const Channel& channel) {
  return instances_tagged(channel.api, channel.marks()).map([](const std::vector<Instance>& all) {
    Ids ids;
    for (const auto& instance : all) {
      if (instance.state == "running") ids.push_back(instance.id);
    }
    return ids;
  });
}

CloudResult<Ids> own_reservations(const Channel& channel) {
  return current_reservations(channel.api).map([&](const std::vector<Reservation>& all) {
    Ids ids;
    for (const auto& held : all) {
      if (held.active() && !held.block && held.has_tags(channel.marks())) ids.push_back(held.id);
    }
    return ids;
  });
}

class Asker {
 public:
  Asker(const Channel& channel, Refusals& refusals)
      : channel_(channel), refusals_(refusals), recipe_(channel.recipe()) {}

  CloudResult<std::vector<Right>> run() {
    const auto& source = channel_.source;
    ask_of_ours("TerminateInstances", "InstanceId.1", running_instances, kReleases);
    if (channel_.reserves_per_job()) {
      ask_of_ours("CancelCapacityReservation", "CapacityReservationId", own_reservations,
                  kReleases);
    }
    // Nothing is released in a round whose lists cannot be read.
    ask("DescribeInstances", {}, kReleases);
    const bool lists_reservations = source.traits.reservation || (recipe_ && recipe_->reserved);
    if (lists_reservations || source.kind != "spot") {
      ask("DescribeCapacityReservations", {}, lists_reservations);
    }
    if (channel_.reserves_per_job()) {
      ask_of_ours("ModifyCapacityReservation", "CapacityReservationId", own_reservations, false);
    }
    if (recipe_) ask_for_launches(*recipe_);
    // What is known to stop a release must not be lost because a later question went unanswered.
    const auto stops_release = [](const Right& right) { return right.releases && !right.held; };
    if (error_ && std::ranges::none_of(rights_, stops_release)) return tl::unexpected(*error_);
    return rights_;
  }

 private:
  // Any other lasting refusal, as of an id or a parameter, says nothing of the right.
  template <class T>
  bool usable(const CloudResult<T>& result) {
    using Kind = CloudError::Kind;
    if (result) return true;
    if (contains(std::array{Kind::kAuth, Kind::kThrottled, Kind::kUnknown}, result.error().kind)) {
      error_ = result.error();
    }
    return false;
  }

  void note(const std::string& action, const CloudResult<>& answer, bool releases) {
    if (!usable(answer) && !is_unauthorized(answer.error())) return;
    const auto name = answer ? "ec2:" + action : refused_action(answer.error(), action);
    if (std::ranges::count(rights_, name, &Right::name) == 0) {
      rights_.push_back({name, releases, answer.has_value()});
    }
  }

  void ask(const std::string& action, const FormFields& fields, bool releases = false) {
    if (!error_) note(action, dry_run(channel_.api, action, fields), releases);
  }

  // The policy allows these calls only for what bears our tag. A made-up id has none, and EC2 may
  // refuse it before it looks at the policy, so only a resource of ours gives a true answer.
  void ask_of_ours(const std::string& action, const char* parameter,
                   CloudResult<Ids> (*list)(const Channel&), bool releases) {
    if (error_) return;
    auto ours = list(channel_);
    if (!usable(ours)) return;
    if (ours->empty()) {
      if (refusals_.has(action)) rights_.push_back({"ec2:" + action, releases, false});
      return;
    }
    ours->resize(std::min(ours->size(), kMostTried));
    CloudResult<> answer;
    for (const auto& id : *ours) {
      answer = dry_run(channel_.api, action, {{parameter, id}});
      if (answer || !is_lasting(answer.error())) break;
    }
    if (!answer && is_unauthorized(answer.error())) {
      // It may have ended, and lost its tags, since it was listed.
      const auto still = list(channel_);
      if (!usable(still) || !contains(*still, ours->back())) return;
    }
    if (answer || is_unauthorized(answer.error())) refusals_.note(action, !answer);
    note(action, answer, releases);
  }

  void ask_for_launches(const Recipe& recipe) {
    const auto& source = channel_.source;
    const auto name = source.settings.get("template");
    ask("DescribeInstanceTypes", {{"InstanceType.1", recipe.instance_type}});
    ask("DescribeLaunchTemplateVersions",
        {{name.starts_with("lt-") ? "LaunchTemplateId" : "LaunchTemplateName", name}});
    ask("DescribeImages", {{"Owner.1", "self"}});
    if (source.kind == "on-demand") ask("DescribeReservedInstances", {});
    if (!recipe.resource_group.empty()) ask_for_groups(recipe);
    if (channel_.reserves_per_job()) ask_to_reserve(recipe);
    if (source.kind == "capacity-block") ask_to_buy(recipe);
    if (error_) return;
    const auto launch = trial_launch(channel_, recipe, source.zones.front(), channel_.marks());
    if (usable(launch)) note("RunInstances", dry_launch(channel_.api, *launch), false);
  }

  void ask_for_groups(const Recipe& recipe) {
    if (error_) return;
    const auto all = current_reservations(channel_.api);
    if (!usable(all)) return;
    const auto fit = std::ranges::find_if(
        *all, [&](const Reservation& held) { return channel_.could_use(recipe, held); });
    if (fit == all->end()) return;
    ask("GetGroupsForCapacityReservation", {{"CapacityReservationId", fit->id}});
  }

  void ask_to_reserve(const Recipe& recipe) {
    if (!recipe.placement_group.empty()) ask("DescribePlacementGroups", {});
    if (error_) return;
    const auto fields =
        reservation_parameters(channel_.api, recipe,
                               {.zone = channel_.source.zones.front(),
                                .until = channel_.now() + 2h,
                                .platform = platform(),
                                .marks = channel_.marks(order_tags({OrderKey{"none"}}))});
    if (usable(fields)) ask("CreateCapacityReservation", *fields);
  }

  // These calls refill so slowly that a question is dropped rather than waited for.
  void ask_to_buy(const Recipe& recipe) {
    if (channel_.api.has_room("DescribeCapacityBlockOfferings")) {
      ask("DescribeCapacityBlockOfferings", {{"InstanceType", recipe.instance_type},
                                             {"InstanceCount", "1"},
                                             {"CapacityDurationHours", "24"}});
    }
    // No such offering exists, so not even an endpoint that ignores DryRun could sell it.
    FormFields fields = {{"CapacityBlockOfferingId", "cb-00000000000000000"},
                         {"InstancePlatform", platform()}};
    add_reservation_tags(fields, "TagSpecification.1", channel_.marks({{kBookingTag, "none"}}));
    if (channel_.api.has_room("PurchaseCapacityBlock")) ask("PurchaseCapacityBlock", fields);
  }

  std::string platform() const {
    return channel_.source.settings.get<std::string>("platform", kUsualPlatform);
  }

  const Channel& channel_;
  Refusals& refusals_;
  Result<Recipe> recipe_;
  std::vector<Right> rights_;
  std::optional<CloudError> error_;  // the first that leaves the answer open
};

}  // namespace

void Refusals::note(const std::string& action, bool refused) {
  const std::lock_guard lock(mutex_);
  if (refused) {
    actions_.insert(action);
  } else {
    actions_.erase(action);
  }
}

bool Refusals::has(const std::string& action) const {
  const std::lock_guard lock(mutex_);
  return actions_.contains(action);
}

CloudResult<std::vector<Right>> ask_rights(const Channel& channel, Refusals& refusals) {
  return Asker(channel, refusals).run();
}

std::vector<std::string> late_rights_of(const Channel& channel) {
  std::vector<std::string> names{"ec2:TerminateInstances"};
  if (channel.reserves_per_job()) names.emplace_back("ec2:CancelCapacityReservation");
  return names;
}

}  // namespace capacity::ec2
