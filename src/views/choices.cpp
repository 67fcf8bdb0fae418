#include "views/choices.h"

#include "capacity/text.h"
#include "model/choosing.h"
#include "views/slices.h"

namespace capacity {
namespace {

std::string describe_burst(const Job& job, const JobMemory& memory, Time now) {
  const Choosing& choosing = memory.choosing;
  if (!choosing.obstacle.empty()) {
    return fmt::format("\nIt does not burst{}: {}.", choosing.given_up.empty() ? " for now" : "",
                       choosing.obstacle);
  }
  if (!choosing.target.empty())
    return fmt::format("\nIt may now also start in pool {}.", choosing.target);
  if (choosing.first_tried)
    return "\nIt starts on the site's nodes or in the cloud, whichever can take it first.";
  if (!job.runnable)
    return "\nOnly the time for which it waits for nodes counts towards its burst.";
  if (!choosing.due || *choosing.due <= now) return "";
  return fmt::format("\nIt may burst in {}, unless the site's nodes start it first.",
                     roughly(*choosing.due - now));
}

}  // namespace

std::string describe_choices(const Config& config, const State& state, const Job& job, Time now) {
  const JobMemory& memory = state.jobs.memory.get(job.id);
  if (!has_choices(memory)) return "";
  if (job.allocated() && state.fleet.serving(job.nodes.front()) != nullptr) return "";
  const Choosing& choosing = memory.choosing;
  std::string text;
  if (bursts(memory) && job.state == Job::State::kPending) {
    text = describe_burst(job, memory, now);
  } else if (!choosing.target.empty()) {
    text = fmt::format("\nIt is on its way to pool {}.", choosing.target);
  }
  for (const auto& choice : memory.tag->choices) {
    const auto quote = format_money(choice.quote.most, config.currency);
    const Wait& wait = state.sourcing.searches.get(bid_purpose(job.id, choice.pool)).wait;
    if (choosing.declined.contains(choice.pool)) {
      text += fmt::format("\nPool {} could not start it, and is not asked again.", choice.pool);
    } else if (wait && choice.pool != choosing.target) {
      text +=
          fmt::format("\nIn pool {}, at most {}, it waits {}.", choice.pool, quote, describe(wait));
    } else if (choice.pool != memory.tag->pool) {
      text += fmt::format("\nIt may also run in pool {}, for at most {}.", choice.pool, quote);
    }
  }
  return text;
}

}  // namespace capacity
