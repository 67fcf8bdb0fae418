#include "providers/ec2/dry_run.h"

#include <thread>

#include "providers/ec2/choices.h"

namespace capacity::ec2 {

CloudResult<> dry_run(Api& api, const std::string& action, FormFields fields) {
  fields.emplace_back("DryRun", "true");
  const auto reply = api.call(action, fields);
  if (reply || has_code(reply.error(), "DryRunOperation")) return {};
  return tl::unexpected(reply.error());
}

CloudResult<FormFields> trial_launch(const Channel& channel, Recipe recipe, const std::string& zone,
                                     const Tags& marks) {
  // Which block a launch goes into is settled only when there is one.
  if (recipe.block && recipe.reservation.empty()) recipe.arguments.erase("InstanceMarketOptions");
  std::vector<Reservation> named;
  if (!recipe.reservation.empty()) {
    const auto found = reservation_named(channel.api, recipe.reservation);
    if (!found) return tl::unexpected(found.error());
    named.push_back(*found);
  }
  const auto choices = choose(channel, recipe, named);
  if (!choices) return tl::unexpected(choices.error());
  const auto call =
      launch_call(channel.source, recipe, {.zone = zone, .marks = marks, .choices = *choices});
  if (!call) return cloud_error(CloudError::Kind::kPermanent, call.error());
  return call->parameters;
}

bool wait_for_launch_room(Api& api, std::chrono::milliseconds patience) {
  for (; !api.has_room("RunInstances"); patience -= 100ms) {
    if (patience <= 0ms) return false;
    std::this_thread::sleep_for(100ms);
  }
  return true;
}

CloudResult<> dry_launch(Api& api, const FormFields& fields) {
  constexpr int kMostTries = 6;
  for (int tries = 1;; ++tries) {
    auto answer = dry_run(api, "RunInstances", fields);
    if (answer || answer.error().kind != CloudError::Kind::kThrottled || tries == kMostTries ||
        !wait_for_launch_room(api, 2s))
      return answer;
  }
}

}  // namespace capacity::ec2
