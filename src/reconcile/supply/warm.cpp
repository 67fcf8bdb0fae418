#include "reconcile/supply/warm.h"

#include <algorithm>

namespace capacity::reconciling {
namespace {

constexpr Seconds kFenceLength = 365 * kDay;

Time fence_time(const View& view, const Machine& machine) {
  return machine.lease_end - view.pool_of(machine).margin;
}

// One pool's set in one mode, as it stands in this pass.
struct WarmView {
  const View& view;
  const Fleet& fleet;
  const Effects& effects;
  const Pool& pool;
  Mode mode;
  const WarmSet& set = *warm_set(pool, mode);

  int count_fresh() const {
    return static_cast<int>(std::ranges::count_if(
        members(fleet, pool, mode),
        [&](const Machine* machine) { return is_fresh(view, fleet, effects, *machine, set); }));
  }

  // A set that never idles keeps the most that it has had.
  int peak(const Sourcing& sourcing) const {
    if (set.idle) return 0;
    return std::min(std::max(sourcing.warm_peaks.get(partition_name(pool, mode)), count_fresh()),
                    set.max_machines);
  }

  // `machines` are the members that the pass looks at.
  void shrink(const std::vector<const Machine*>& machines, int keep, Effects& out) const {
    std::optional<int> counted_fresh;  // A set with no idle machine need not count.
    for (const auto* machine : machines) {
      const auto* node = view.slurm.node(machine->node);
      if (node == nullptr || !node->up()) continue;
      const auto fence = fence_time(view, *machine);
      if (machine->retiring || view.now >= fence || set.removed || view.is_draining(*machine))
        out.power_down_when_idle(machine->node);
      if (view.now < fence) out.plan.sweep_due = std::min(out.plan.sweep_due, fence);
      if (node->busy) continue;
      if (!counted_fresh) counted_fresh = count_fresh();
      int& fresh = *counted_fresh;
      const bool counts = is_fresh(view, fleet, out, *machine, set);
      const auto idles_out =
          set.idle ? std::max(node->last_busy, machine->since) + *set.idle : Time::max();
      const bool idled = view.now >= idles_out;
      if (!idled) out.plan.due = std::min(out.plan.due, idles_out);
      const bool replaced = !counts && !machine->earmark && keep > 0 && fresh >= keep;
      const bool surplus = counts ? fresh > keep : machine->earmark || fresh >= keep;
      if (!replaced && !(surplus && (idled || (counts && fresh > set.max_machines)))) continue;
      out.power_down_when_idle(machine->node);
      if (counts) --fresh;
    }
  }

  void grow(int keep, Needs& needs, Effects& out) const {
    if (keep == 0) return;
    auto missing = keep - count_fresh() - std::ranges::count_if(needs, [&](const Need& need) {
                     return need.pool == &pool && need.mode == mode;
                   });
    // Names that already wait come first, so that their orders keep their place.
    for (const bool waiting : {true, false}) {
      for (int number = 1; missing > 0 && number <= node_count(pool, mode); ++number) {
        const auto name = node_name(pool, mode, number);
        const auto* node = view.slurm.node(name);
        if (node == nullptr || node->busy || node->down || node->drain != Node::Drain::kNone ||
            fleet.serving(name) != nullptr)
          continue;
        if (waiting ? !node->waits() : node->power != Node::Power::kOff) continue;
        if (!waiting) out.act(SetNodeState{name, To::kPowerUp});
        needs.push_back({.kind = Need::Kind::kMinimum,
                         .purpose = node_purpose(name),
                         .pool = &pool,
                         .mode = mode,
                         // With no limit, the very machine that it is to replace could be chosen.
                         .limit = std::min(set.lead, set.lease / 4),
                         .sources = set.sources,
                         .nodes = {name}});
        --missing;
      }
    }
  }
};

}  // namespace

std::vector<const Machine*> members(const Fleet& fleet, const Pool& pool, Mode mode) {
  std::vector<const Machine*> machines;
  const auto prefix = partition_name(pool, mode) + "-";
  for (auto it = fleet.serving().lower_bound(prefix);
       it != fleet.serving().end() && it->first.starts_with(prefix); ++it) {
    if (it->second->stint.pool == pool.name) machines.push_back(it->second);
  }
  return machines;
}

bool is_fresh(const View& view, const Fleet& fleet, const Effects& out, const Machine& machine,
              const WarmSet& set) {
  const auto* node = view.slurm.node(machine.node);
  if (node == nullptr || node->drain != Node::Drain::kNone || machine.retiring || machine.earmark ||
      out.is_leaving(machine.node))
    return false;
  const auto left = fence_time(view, machine) - view.now;
  return left > set.lead || left > fleet.order_of(machine).lease / 4;
}

Reservation fence_for(const View& view, const Machine& machine, const std::string& node) {
  const auto start = fence_time(view, machine);
  // Slurm cannot move a reservation once it is active, so each lease has a name of its own.
  return {.name = view.reservation_name("fence_", fmt::format("{}_{}", node, to_epoch(start))),
          .nodes = {node},
          .start = start,
          .end = start + kFenceLength};
}

bool warm_set_can_give(const View& view, const Fleet& fleet, const Sourcing& sourcing,
                       const Effects& out, const Machine& machine, Mode mode, int count) {
  const Pool& pool = view.pool_of(machine);
  const auto* set = warm_set(pool, machine.mode);
  if (set == nullptr || mode == machine.mode || !is_fresh(view, fleet, out, machine, *set))
    return true;
  const WarmView warm{view, fleet, out, pool, machine.mode};
  const int keep = std::max(warm.peak(sourcing), set->min_machines);
  return keep == 0 || warm.count_fresh() - count >= keep;
}

void give_up_idle_machines(const View& view, const Fleet& fleet, const Sourcing& sourcing,
                           const Need& need, int count, Effects& out) {
  if (!need.for_jobs() && !need.for_window()) return;
  for (const auto* machine : fleet.off_duty(need.pool->name))
    count -= machine->state == Machine::State::kReleasing ? 1 : 0;
  for (const auto mode : {Mode::kSemiStatic, Mode::kUserExclusive}) {
    for (const auto* machine : members(fleet, *need.pool, mode)) {
      const auto* node = view.slurm.node(machine->node);
      if (count <= 0 || node == nullptr || node->busy || machine->earmark ||
          !warm_set_can_give(view, fleet, sourcing, out, *machine, need.mode, need.count)) {
        continue;
      }
      out.power_down_when_idle(machine->node);
      --count;
    }
  }
}

void plan_warm_sets(const View& view, const Scope& scope, const Fleet& fleet, Sourcing& sourcing,
                    Needs& needs, Effects& out) {
  std::map<std::pair<const Pool*, Mode>, std::vector<const Machine*>> in_scope;
  for (const auto& listed : scope.nodes) {
    const auto* machine =
        listed.node.power == Node::Power::kOff ? nullptr : fleet.serving(listed.name);
    if (machine == nullptr || machine->mode == Mode::kExclusive) continue;
    in_scope[{&view.pool_of(*machine), machine->mode}].push_back(machine);
    if (fleet.order_of(*machine).stray()) continue;
    auto fence = fence_for(view, *machine, listed.name);
    out.reservations[fence.name] = std::move(fence);
  }
  for (const auto* pool : scope.pools) {
    for (const auto mode : {Mode::kSemiStatic, Mode::kUserExclusive}) {
      if (warm_set(*pool, mode) == nullptr) continue;
      const WarmView warm{view, fleet, out, *pool, mode};
      const int peak = warm.peak(sourcing);
      if (peak == 0) sourcing.warm_peaks.erase(partition_name(*pool, mode));
      if (peak > 0) sourcing.warm_peaks.edit(partition_name(*pool, mode)) = peak;
      const int keep = std::max(peak, warm.set.min_machines);
      warm.shrink(in_scope[{pool, mode}], keep, out);
      warm.grow(keep, needs, out);
    }
  }
}

}  // namespace capacity::reconciling
