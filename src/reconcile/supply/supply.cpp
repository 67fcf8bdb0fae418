#include <algorithm>
#include <tuple>

#include "capacity/text.h"
#include "model/amend.h"
#include "reconcile/pass.h"
#include "reconcile/supply/orphans.h"
#include "reconcile/supply/overtaking.h"
#include "reconcile/supply/standby.h"
#include "views/views.h"

// Gives the machines that we hold to the needs that they fit, and releases the rest.
namespace capacity::reconciling {
namespace {

using Machines = std::vector<Machine*>;

// How long a need counts on a machine whose job has ended and whose node is still completing.
constexpr Seconds kTimeToComeFree = 30s;

bool may_use(const Pass& pass, const Machine& machine, const Need& need) {
  // A trial proves the image, so it takes only a machine that was ordered for it.
  if (!need.jobs.empty() && need.jobs.front()->trial) {
    return pass.state.orders.at(machine.order).purpose == need.purpose;
  }
  if (!machine.earmark) return true;
  const Earmark& earmark = *machine.earmark;
  const auto* window = pass.window(earmark.window);
  return !need.jobs.empty() && std::ranges::all_of(need.jobs, [&](const Job* job) {
    if (earmark.window.empty()) return job->uid == earmark.uid;
    return window != nullptr && contains(window->accounts, job->account);
  });
}

// Its job has just ended, or it sits idle in a warm set.
bool comes_free(Pass& pass, const Machine& machine) {
  const auto* node = pass.node(machine.node);
  if (node == nullptr || node->power != Node::Power::kUp || machine.retiring ||
      !pass.jobs_of(machine.node).empty()) {
    return false;
  }
  if (machine.mode != Mode::kExclusive) return !node->busy;
  const auto run = pass.state.runs.find(machine.run.value_or(RunKey{}));
  return run != pass.state.runs.end() && run->second.ended &&
         pass.now < *run->second.ended + kTimeToComeFree;
}

// Machines that began to boot earlier are ready sooner, and the others are ready now.
Time boot_began(const Machine* machine) {
  return machine->state == Machine::State::kBooting ? machine->since : Time::min();
}

bool still_serves(const Machine* machine) { return machine->state == Machine::State::kServing; }

// Those that are paid for anyway come first, then the ready, then the shortest lease that fits.
auto preference(const Machine* machine) {
  return std::tuple(!machine->earmark, boot_began(machine), still_serves(machine),
                    machine->lease_end);
}

// All from one source and zone, or none.
Machines choose_set(Pass& pass, const Need& need, const Machines& candidates) {
  std::map<std::pair<std::string, std::string>, Machines> groups;
  for (auto* machine : candidates) {
    if (machine->claim || pass.awaited.contains(machine) || !fits(pass, *machine, need)) continue;
    if (machine->state == Machine::State::kServing &&
        (need.jobs.empty() || !warm_set_can_give(pass, *machine, need))) {
      continue;
    }
    auto& group = groups[{machine->stint.source, pass.order_of(*machine).zone}];
    group.push_back(machine);
    if (static_cast<int>(group.size()) == need.count) return group;
  }
  return {};
}

// The machines that a need had claimed, if they are still all there and fit.
Machines confirm_claims(Pass& pass, const Need& need, const Machines& claimed) {
  const auto fitting = std::ranges::count_if(claimed, [&](const Machine* machine) {
    return need.window != nullptr || fits(pass, *machine, need);
  });
  if (fitting == need.count && static_cast<int>(claimed.size()) == need.count) return claimed;
  for (auto* machine : claimed) machine->claim.reset();
  // Machines bought for this very need and never used: it must not buy for ever.
  if (fitting < static_cast<int>(claimed.size()) && !claimed.front()->served() &&
      pass.order_of(*claimed.front()).purpose == need.purpose) {
    pass.state.searches[need.purpose].outwaited = true;
    count_failure(pass, need.purpose, need.jobs.empty() ? claimed.front()->stint.source : "",
                  "its machines' lease no longer covered its time limit when it could start");
  }
  return {};
}

bool all_ready(const Machines& machines) {
  return !machines.empty() && std::ranges::all_of(machines, [](const Machine* machine) {
    return machine->state == Machine::State::kSpare && !machine->addresses.empty();
  });
}

void release_unwanted(Pass& pass, const Machines& free, const std::set<const Machine*>& standby,
                      Orphans& orphans) {
  for (auto* machine : free) {
    if (still_serves(machine) || machine->claim || pass.awaited.contains(machine) ||
        standby.contains(machine)) {
      continue;
    }
    if (machine->earmark && pass.now < machine->lease_end) continue;
    if (!orphans.awaits_job(*machine)) release(pass, *machine, "nothing needs it");
  }
}

Machines unclaim_and_list_free(Pass& pass, std::map<Purpose, Machines>& sets) {
  std::map<Purpose, Machines> claimed;
  Machines free;
  for (auto& [id, machine] : pass.state.machines) {
    if (!machine.usable() || !pass.order_of(machine).delivered()) continue;
    if (machine.claim) claimed[*machine.claim].push_back(&machine);
    if (machine.state != Machine::State::kServing || comes_free(pass, machine)) {
      free.push_back(&machine);
    }
  }
  for (const auto& need : pass.needs) {
    if (is_standby(need)) continue;  // what was ordered for it is anyone's
    if (auto entry = claimed.extract(need.purpose)) {
      sets[need.purpose] = confirm_claims(pass, need, entry.mapped());
    }
  }
  for (const auto& [purpose, machines] : claimed) {
    for (auto* machine : machines) {
      machine->claim.reset();
      auto& orphaned = pass.order_of(*machine).orphaned;
      if (!orphaned) orphaned = pass.now;
    }
  }
  std::ranges::stable_sort(free, {}, preference);
  return free;
}

// Puts the chosen machines in place of `set`, once none of them serves a node.
void take(Pass& pass, const Need& need, const Machines& chosen, Machines& set) {
  if (std::ranges::any_of(chosen, still_serves)) {
    for (const auto* machine : chosen) {
      pass.awaited.insert(machine);
      if (still_serves(machine)) pass.power_down_when_idle(machine->node);
    }
    pass.state.searches[need.purpose].reason = "for a machine that is being handed over";
    return;
  }
  for (auto* machine : set) machine->claim.reset();
  for (auto* machine : chosen) {
    machine->claim = need.purpose;
    pass.log(machine->stint.source, need.purpose, "gets spare " + machine->name);
  }
  set = chosen;
}

Time last_boot_began(const Machines& set) {
  return boot_began(std::ranges::max(set, {}, boot_began));
}

// A job whose machines still boot changes to any that are ready sooner, and leaves its own to the
// next job. Returns false if only an order can help.
bool claim_spares(Pass& pass, const Need& need, const Machines& free, Machines& set) {
  if (!set.empty() && (need.jobs.empty() || last_boot_began(set) == Time::min())) return true;
  const auto chosen = choose_set(pass, need, free);
  if (chosen.empty()) return !set.empty();
  if (set.empty() || last_boot_began(chosen) < last_boot_began(set)) take(pass, need, chosen, set);
  return true;
}

void start_searches(Pass& pass) {
  std::set<Purpose> current;
  for (const auto& need : pass.needs) {
    current.insert(need.purpose);
    auto& search = pass.state.searches[need.purpose];
    if (search.since == Time{}) {
      search.since = pass.now;
      // A run searches again if its machine fails while it joins.
      if (!need.jobs.empty())
        search.attempts = pass.state.runs.at(need.jobs.front()->run()).attempts;
    }
    for (const auto* job : need.jobs) pass.state.runs.at(job->run()).attempts = search.attempts;
    pass.wanted_nodes.insert(need.nodes.begin(), need.nodes.end());
  }
  // Failed boots are counted for as long as the window or node that they were for is wanted.
  for (const auto& window : pass.in.windows) {
    if (window.active(pass.now)) current.insert(window_purpose(window.name));
  }
  for (const auto& [name, machine] : pass.serving) {
    if (!machine->registered) current.insert(node_purpose(name));
  }
  for (const auto& [name, memory] : pass.state.nodes) {
    if (memory.dead) current.insert(node_purpose(name));
  }
  std::erase_if(pass.state.searches,
                [&](const auto& entry) { return !current.contains(entry.first); });
}

}  // namespace

bool fits(const Pass& pass, const Machine& machine, const Need& need) {
  return contains(need.sources, machine.stint.source) && may_use(pass, machine, need) &&
         pass.now + need.limit + need.pool->margin <= machine.lease_end;
}

void supply_needs(Pass& pass) {
  plan_standby(pass);
  start_searches(pass);
  std::map<Purpose, Machines> sets;
  const auto free = unclaim_and_list_free(pass, sets);

  std::set<Purpose> seeking;
  std::vector<const Need*> unmet;
  std::set<JobId> incomplete;  // heterogeneous jobs with a component that is not ready
  std::set<JobId> queueing;    // those with one that has never had its machines
  for (const auto& need : pass.needs) {
    auto& set = sets[need.purpose];
    if (is_standby(need) && !lacks_standby(pass, need, free, unmet)) continue;
    if (is_standby(need) || !claim_spares(pass, need, free, set)) unmet.push_back(&need);
    if (set.empty()) seeking.insert(need.purpose);
    if (need.jobs.empty() || !need.jobs.front()->heterogeneous) continue;
    if (!all_ready(set)) incomplete.insert(need.jobs.front()->family);
    if (set.empty() && !pass.state.searches[need.purpose].outwaited) {
      queueing.insert(need.jobs.front()->family);
    }
  }
  for (auto& [key, order] : pass.state.orders) {
    if (!order.open() || order.stray()) continue;
    if (seeking.contains(order.purpose)) {
      order.orphaned.reset();
    } else if (sets.contains(order.purpose)) {
      withdraw(pass, order, "other machines came first");
    } else if (!order.orphaned) {
      order.orphaned = pass.now;
    }
  }

  for (const auto& need : pass.needs) {
    const auto& set = sets[need.purpose];
    if (set.empty()) continue;
    auto& search = pass.state.searches[need.purpose];
    search.expected.reset();
    search.detail.clear();
    search.tried.clear();
    search.reason = fmt::format("for {} from {} to boot", counted(need.count, "machine"),
                                set.front()->stint.source);
    if (need.window != nullptr) {
      for (auto* machine : set) {
        machine->earmark = earmark_for(*need.window);
        machine->claim.reset();
      }
    } else if (all_ready(set)) {
      const bool may_start = need.jobs.empty() || !incomplete.contains(need.jobs.front()->family);
      search.reason = may_start ? "" : kForSiblings;
      join_nodes(pass, need, set, may_start);
    }
  }
  std::erase_if(unmet, [&](const Need* need) {
    auto& search = pass.state.searches[need->purpose];
    if (need->jobs.empty() || !search.outwaited || !queueing.contains(need->jobs.front()->family)) {
      return false;
    }
    search.reason = kForSiblings;
    return true;
  });
  Orphans orphans(pass);
  release_unwanted(pass, free, hold_standby(pass, free, unmet), orphans);
  const Queues queues(pass);
  place_orders(pass, queues, unmet);
  for (auto& [key, order] : pass.state.orders) {
    if (!order.open() || !order.orphaned) continue;
    const auto* pause = pause_of(pass.state, order.pool);
    if ((pause != nullptr && pause->cancels_orders) || !orphans.awaits_job(order))
      withdraw(pass, order, "no longer needed");
  }
  let_jobs_overtake(pass, queues, unmet);
}

}  // namespace capacity::reconciling
