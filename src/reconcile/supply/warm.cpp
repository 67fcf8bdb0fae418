#include <algorithm>

#include "reconcile/pass.h"

// Keeps each warm set between its minimum and what its jobs use.
namespace capacity::reconciling {
namespace {

constexpr Seconds kFenceLength = 365 * kDay;

Time fence_time(Pass& pass, const Machine& machine) {
  return machine.lease_end - pass.pool_of(machine).margin;
}

// A machine that takes jobs, and is not yet due for replacement.
bool is_fresh(Pass& pass, const Machine& machine, const WarmSet& set) {
  const auto* node = pass.node(machine.node);
  const auto lead = std::min(set.lead, pass.order_of(machine).lease / 4);
  return node != nullptr && node->drain == Node::Drain::kNone && !machine.retiring &&
         !machine.earmark && !pass.leaving.contains(machine.node) &&
         pass.now < fence_time(pass, machine) - lead;
}

std::vector<Machine*> members(Pass& pass, const Pool& pool, Mode mode) {
  std::vector<Machine*> machines;
  const auto prefix = partition_name(pool, mode) + "-";
  for (auto it = pass.serving.lower_bound(prefix);
       it != pass.serving.end() && it->first.starts_with(prefix); ++it) {
    if (it->second->stint.pool == pool.name) machines.push_back(it->second);
  }
  return machines;
}

int count_fresh(Pass& pass, const Pool& pool, Mode mode, const WarmSet& set) {
  return static_cast<int>(std::ranges::count_if(
      members(pass, pool, mode), [&](const Machine* m) { return is_fresh(pass, *m, set); }));
}

int machines_to_keep(Pass& pass, const Pool& pool, Mode mode, const WarmSet& set) {
  const auto partition = partition_name(pool, mode);
  if (set.idle) {
    pass.state.warm_peaks.erase(partition);
    return set.min_machines;
  }
  int& peak = pass.state.warm_peaks[partition];
  peak = std::min(std::max(peak, count_fresh(pass, pool, mode, set)), set.max_machines);
  return std::max(peak, set.min_machines);
}

void shrink(Pass& pass, const Pool& pool, Mode mode, const WarmSet& set, int keep) {
  std::optional<int> counted_fresh;  // a set with no idle machine need not count
  for (const auto* machine : members(pass, pool, mode)) {
    const auto* node = pass.node(machine->node);
    if (node == nullptr || node->power != Node::Power::kUp) continue;
    if (machine->retiring || pass.now >= fence_time(pass, *machine)) {
      pass.power_down_when_idle(machine->node);
    }
    if (node->busy) continue;
    if (!counted_fresh) counted_fresh = count_fresh(pass, pool, mode, set);
    int& fresh = *counted_fresh;
    const bool counts = is_fresh(pass, *machine, set);
    const auto idles_out =
        set.idle ? std::max(node->last_busy, machine->since) + *set.idle : Time::max();
    const bool idled = pass.now >= idles_out;
    if (!idled) pass.plan.due = std::min(pass.plan.due, idles_out);
    const bool replaced = !counts && !machine->earmark && keep > 0 && fresh >= keep;
    const bool surplus = counts ? fresh > keep : machine->earmark || fresh >= keep;
    if (!replaced && !(surplus && (idled || (counts && fresh > set.max_machines)))) continue;
    pass.power_down_when_idle(machine->node);
    if (counts) --fresh;
  }
}

void grow(Pass& pass, const Pool& pool, Mode mode, const WarmSet& set, int keep) {
  if (keep == 0) return;
  int missing = keep - count_fresh(pass, pool, mode, set);
  missing -= static_cast<int>(std::ranges::count_if(
      pass.needs, [&](const Need& need) { return need.pool == &pool && need.mode == mode; }));
  // Names that already wait come first, so that their orders keep their place.
  for (const bool waiting : {true, false}) {
    for (int number = 1; missing > 0 && number <= node_count(pool, mode); ++number) {
      const auto name = node_name(pool, mode, number);
      const auto* node = pass.node(name);
      if (node == nullptr || node->busy || node->down || node->drain != Node::Drain::kNone ||
          pass.serving.contains(name)) {
        continue;
      }
      const bool waits =
          node->power == Node::Power::kWaking || node->power == Node::Power::kPoweringUp;
      if (waiting ? !waits : node->power != Node::Power::kOff) continue;
      if (!waits) pass.act({.kind = SlurmAction::Kind::kPowerUp, .node = name});
      pass.needs.push_back({.purpose = node_purpose(name),
                            .pool = &pool,
                            .mode = mode,
                            // Or the very machine that it is to replace could be chosen.
                            .limit = std::min(set.lead, set.lease / 4),
                            .sources = set.sources,
                            .nodes = {name}});
      --missing;
    }
  }
}

}  // namespace

Reservation fence_for(Pass& pass, const Machine& machine, const std::string& node) {
  const auto start = fence_time(pass, machine);
  // Slurm cannot move a reservation once it is active, so each lease has a name of its own.
  return {.name = pass.reservation_name("fence_", fmt::format("{}_{}", node, to_epoch(start))),
          .nodes = {node},
          .start = start,
          .end = start + kFenceLength};
}

bool warm_set_can_give(Pass& pass, const Machine& machine, const Need& need) {
  const Pool& pool = pass.pool_of(machine);
  const auto* set = warm_set(pool, machine.mode);
  if (set == nullptr || need.mode == machine.mode || !is_fresh(pass, machine, *set)) return true;
  const int keep = machines_to_keep(pass, pool, machine.mode, *set);
  return keep == 0 || count_fresh(pass, pool, machine.mode, *set) - need.count >= keep;
}

void give_up_idle_machines(Pass& pass, const Need& need, int count) {
  if (need.jobs.empty() && need.window == nullptr) return;
  for (const auto& [id, machine] : pass.state.machines) {
    if (machine.state == Machine::State::kReleasing && machine.stint.pool == need.pool->name)
      --count;
  }
  for (const auto mode : {Mode::kSemiStatic, Mode::kUserExclusive}) {
    for (const auto* machine : members(pass, *need.pool, mode)) {
      const auto* node = pass.node(machine->node);
      if (count <= 0 || node == nullptr || node->busy || machine->earmark ||
          !warm_set_can_give(pass, *machine, need)) {
        continue;
      }
      pass.power_down_when_idle(machine->node);
      --count;
    }
  }
}

bool warm_set_is_full(Pass& pass, const Need& need) {
  const auto* set = warm_set(*need.pool, need.mode);
  if (set == nullptr) return false;
  // Only a replacement may overlap with the machine that it replaces.
  int count =
      need.jobs.empty()
          ? count_fresh(pass, *need.pool, need.mode, *set)
          : static_cast<int>(std::ranges::count_if(members(pass, *need.pool, need.mode),
                                                   [](const Machine* m) { return !m->earmark; }));
  const auto prefix = node_purpose(partition_name(*need.pool, need.mode) + "-").value;
  std::set<Purpose> coming;
  for (const auto& [key, order] : pass.state.orders) {
    if (order.open() && !order.orphaned && order.purpose.value.starts_with(prefix))
      coming.insert(order.purpose);
  }
  for (const auto& [id, machine] : pass.state.machines) {
    if (machine.claim && machine.claim->value.starts_with(prefix)) coming.insert(*machine.claim);
  }
  return count + static_cast<int>(coming.size()) >= set->max_machines;
}

void plan_warm_sets(Pass& pass) {
  for (const auto& [name, machine] : pass.serving) {
    if (machine->mode == Mode::kExclusive || pass.order_of(*machine).stray()) continue;
    auto fence = fence_for(pass, *machine, name);
    pass.reservations[fence.name] = std::move(fence);
    if (warm_set(pass.pool_of(*machine), machine->mode) == nullptr) pass.power_down_when_idle(name);
  }
  for (const auto& pool : pass.config.pools) {
    for (const auto mode : {Mode::kSemiStatic, Mode::kUserExclusive}) {
      const auto* set = warm_set(pool, mode);
      if (set == nullptr) continue;
      const int keep = machines_to_keep(pass, pool, mode, *set);
      shrink(pass, pool, mode, *set, keep);
      grow(pass, pool, mode, *set, keep);
    }
  }
}

}  // namespace capacity::reconciling
