#include "model/wait.h"

#include "capacity/text.h"

namespace capacity {
namespace {

// It is empty for an error whose own words are needed.
std::string shortage_name(const CloudError& error) {
  if (error.kind == CloudError::Kind::kNoCapacity) return "out of stock";
  return error.kind == CloudError::Kind::kQuota ? "over quota" : "";
}

std::string describe_place(const Wait::Place& place) {
  auto text = place.zone.empty() ? place.source : fmt::format("{}, {}", place.source, place.zone);
  if (place.cause) {
    const auto name = shortage_name(*place.cause);
    text += ": " + (name.empty() ? place.cause->message : name);
  }
  return place.expected ? text + ", expected " + format_time(*place.expected) : text;
}

std::string describe_places(const Wait& wait) {
  std::vector<std::string> parts;
  for (const auto& place : wait.places) {
    parts.push_back(describe_place(place));
    if (wait.kind != Wait::Kind::kOrders) continue;
    parts.back() = fmt::format(
        "{} ({})", place.queue.empty() ? "for an answer" : "in " + place.queue, parts.back());
  }
  return join(parts, wait.kind == Wait::Kind::kOrders ? " and " : "; ");
}

// It gives no amounts, or each change in them would be sent to the job's terminal.
std::string describe_budget_wait(const Wait& wait) {
  const auto owner = describe_budget_owner(wait.name);
  return (wait.name == kNoAccount ? "for room in the monthly budget of " + owner
                                  : fmt::format("for room in {}'s monthly budget", owner)) +
         (wait.for_good ? ", all of which is too little for it" : "");
}

}  // namespace

std::string describe(const Wait& wait) {
  using enum Wait::Kind;
  switch (wait.kind) {
    case kOrders: return describe_places(wait);
    case kCapacity: return fmt::format("for capacity ({})", describe_places(wait));
    case kTurn: return "for its turn, as a source has refused orders lately";
    case kBoot:
      return fmt::format("for {} from {} to boot", counted(wait.count, "machine"), wait.name);
    case kHandOver: return "for a machine that is being handed over";
    case kCheck: return "for a machine to pass its health check";
    case kSiblings: return "for the machines of its other components";
    case kPause:
      return fmt::format("for pool {}, which {} paused at {}{}", wait.name, wait.by,
                         format_time(wait.since), wait.reason.empty() ? "" : ": " + wait.reason);
    case kRoomInPool:
      return fmt::format("for room in pool {}, which may hold {}", wait.name,
                         counted(wait.count, "machine"));
    case kRoomInSet: return fmt::format("for room in {}, which is at its max_machines", wait.name);
    case kTally: return "for this month's spending to be added up";
    case kBudget: return describe_budget_wait(wait);
    case kNothing: break;
  }
  return "";
}

std::string details_of(const Wait& wait) {
  std::vector<std::string> lines;
  for (const auto& place : wait.places) {
    if (place.cause && !shortage_name(*place.cause).empty())
      lines.push_back(fmt::format("{} says: {}", place.source, place.cause->message));
  }
  return join(lines, "\n");
}

std::optional<Time> expected_end(const Wait& wait) {
  for (const auto& place : wait.places) {
    if (place.expected) return place.expected;
  }
  return std::nullopt;
}

std::string describe(const CloudError& error) {
  const auto name = shortage_name(error);
  return name.empty() ? error.message : name + ": " + error.message;
}

std::string describe_budget_owner(const std::string& budget) {
  if (budget.empty()) return "the site";
  return budget == kNoAccount ? "the group of jobs with no account that Slurm knows"
                              : "account " + budget;
}

}  // namespace capacity
