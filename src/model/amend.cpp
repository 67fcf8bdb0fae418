#include "model/amend.h"

#include <algorithm>
#include <utility>

#include "capacity/pool.h"
#include "reconcile/pass.h"

namespace capacity {
namespace {

auto place_of(const Config& config, const Source& source) {
  auto place = source.settings.place;
  if (const auto cloud = config.clouds.find(source.cloud); cloud != config.clouds.end()) {
    place.insert(cloud->second.settings.place.begin(), cloud->second.settings.place.end());
  }
  return place;
}

}  // namespace

void apply_record(Run& run, const MeterRecord& record) {
  // No clock shows such a time, and sums with it would overflow.
  constexpr Time kYear3000 = from_epoch(32'503'680'000);
  if (record.time < Time{} || record.time > kYear3000) return;
  const auto metered = std::ranges::find(run.record.nodes, record.node, &Metered::node);
  if (metered == run.record.nodes.end()) return;
  if (record.kind == MeterRecord::Kind::kProlog && !metered->opened) metered->opened = record.time;
  if (record.kind == MeterRecord::Kind::kEpilog && !metered->closed) metered->closed = record.time;
  reconciling::apply_usage(run, *metered, record);
}

int release_kept(State& state, const std::string& user, const std::string& job, Time now) {
  int released = 0;
  for (auto& [id, machine] : state.machines) {
    auto& earmark = machine.earmark;
    if (!earmark || !earmark->after || earmark->user != user || earmark->until <= now) continue;
    const auto run = state.runs.find(*earmark->after);
    const bool named = job.empty() || job == std::to_string(earmark->after->job.value) ||
                       (run != state.runs.end() && job == run->second.label);
    if (!named) continue;
    earmark->until = now;
    ++released;
  }
  return released;
}

const Pause* pause_of(const State& state, const std::string& pool) {
  auto found = state.paused.find(pool);
  if (found == state.paused.end()) found = state.paused.find("");
  return found == state.paused.end() ? nullptr : &found->second;
}

void pause_orders(State& state, const std::string& pool, Pause pause) {
  if (pool.empty()) state.paused.clear();
  state.paused[pool] = std::move(pause);
}

void resume_orders(const Config& config, State& state, const std::string& pool) {
  if (pool.empty()) return state.paused.clear();
  if (const auto all = state.paused.extract("")) {
    for (const auto& other : config.pools) state.paused.try_emplace(other.name, all.mapped());
  }
  state.paused.erase(pool);
}

std::vector<Stint> forget_orders(State& state, Time now) {
  std::vector<Stint> closed;
  for (auto& [id, machine] : std::exchange(state.machines, {})) {
    if (machine.stint.to) continue;
    machine.stint.to = std::max(now, machine.stint.from);
    state.sources[machine.stint.source].booked_until = now;
    closed.push_back(std::move(machine.stint));
  }
  state.orders.clear();
  state.searches.clear();
  state.nodes.clear();
  return closed;
}

Result<> check_successor(const Config& running, const Config& next, const State& state) {
  for (const auto& [key, order] : state.orders) {
    if (next.install_id != running.install_id) {
      return fail("install_id cannot change from {} while machines or orders carry it",
                  running.install_id);
    }
    const auto* before = find_source(running, order.source);
    const auto* after = find_source(next, order.source);
    if (after == nullptr || after->pool != order.pool || after->cloud != before->cloud ||
        after->kind != before->kind || place_of(next, *after) != place_of(running, *before)) {
      return fail(
          "source {} of pool {} still has order {}, so it cannot be removed or moved yet; the "
          "change takes effect once that is gone",
          order.source, order.pool, key.value);
    }
  }
  for (const auto& [id, machine] : state.machines) {
    if (machine.node.empty() || partition_of_node(next, machine.node)) continue;
    return fail(
        "node {0} still has a machine, so its mode cannot be removed yet; the change takes effect "
        "once that is gone, which `scontrol update node={0} state=power_down_asap` hastens",
        machine.node);
  }
  return {};
}

}  // namespace capacity
