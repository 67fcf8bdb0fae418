#include "model/amend.h"

#include <algorithm>
#include <utility>

namespace capacity {
namespace {

constexpr auto kEveryRow = [](const auto&, const auto&) { return true; };

}  // namespace

int release_kept(Fleet& fleet, const Runs& runs, Uid user, const std::string& job, Time now) {
  int released = 0;
  for (const auto* machine : Fleet::Machines(fleet.earmarked(""))) {
    const Earmark& earmark = *machine->earmark;
    if (!earmark.after || earmark.uid != user || earmark.until <= now) continue;
    const bool named = job.empty() || job == std::to_string(earmark.after->job.value) ||
                       job == runs.all().get(*earmark.after).label;
    if (!named) continue;
    fleet.update(*machine, [&](Machine& next) { next.earmark->until = now; });
    ++released;
  }
  return released;
}

const Pause* pause_of(const Pauses& paused, const std::string& pool) {
  const auto* own = paused.find(pool);
  return own != nullptr ? own : paused.find("");
}

void pause_orders(Pauses& paused, const std::string& pool, Pause pause) {
  if (pool.empty()) paused.erase_if(kEveryRow);
  paused.edit(pool) = std::move(pause);
}

void resume_orders(const Config& config, Pauses& paused, const std::string& pool) {
  if (pool.empty()) return paused.erase_if(kEveryRow);
  for (const auto& other : config.pools) {
    if (paused.contains("") && !paused.contains(other.name))
      paused.edit(other.name) = paused.at("");
  }
  paused.erase("");
  paused.erase(pool);
}

std::vector<Stint> forget_orders(State& state, Time now) {
  std::vector<Stint> closed;
  for (const auto& [id, machine] : state.fleet.machines()) {
    if (machine.stint.to) continue;
    closed.emplace_back(machine.stint).to = std::max(now, machine.stint.from);
    state.sourcing.sources.edit(machine.stint.source).booked_until = now;
  }
  while (!state.fleet.orders().empty()) state.fleet.drop(state.fleet.orders().begin()->second);
  state.sourcing.searches.erase_if(kEveryRow);
  state.nodes.memory.erase_if(kEveryRow);
  return closed;
}

}  // namespace capacity
