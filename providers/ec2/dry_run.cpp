#include "providers/ec2/dry_run.h"

#include <thread>

#include "providers/ec2/choices.h"

namespace capacity::ec2 {
namespace {

// `scapacity check` asks for all its sources at once, at about two calls a second.
constexpr Seconds kLongestTurn = 30s;
// The broker also asks, and its releases must not wait long on an account that is always throttled.
constexpr int kMostRefusals = 6;

}  // namespace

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

CloudResult<> dry_launch(Api& api, const FormFields& fields) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestTurn;
  for (int refusals = 0;;) {
    auto answer = dry_run(api, "RunInstances", fields);
    if (answer || answer.error().kind != CloudError::Kind::kThrottled) return answer;
    // The others are our own pacing, which sends nothing.
    if (has_code(answer.error(), "RequestLimitExceeded")) ++refusals;
    if (refusals == kMostRefusals || std::chrono::steady_clock::now() > deadline) return answer;
    std::this_thread::sleep_for(100ms);
  }
}

}  // namespace capacity::ec2
