#include <algorithm>
#include <set>

#include "capacity/text.h"
#include "reconcile/pass.h"
#include "reconcile/supply/standby.h"

// Keeps Slurm's view of our nodes and reservations in step with the machines.
namespace capacity::reconciling {
namespace {

using Kind = SlurmAction::Kind;

// Renewing often keeps nearly all of ResumeTimeout in hand for an outage of the broker.
constexpr Seconds kLongestRenewal = 1min;
constexpr Seconds kTimeForEpilog = 5s;
// A job that Slurm has not put on a free node by then cannot use it.
constexpr Seconds kTimeToSchedule = 30s;
// A TCP connection to it fails at once, and sends nothing.
constexpr const char* kNoAddress = "255.255.255.255";

// Powering down clears a drain, and the admin's must outlast the machine.
void keep_admin_drain(Pass& pass, const std::string& name, const Node& node, NodeMemory& memory) {
  const bool on = node.power == Node::Power::kUp || node.power == Node::Power::kPoweringUp;
  if (node.drain == Node::Drain::kAdmin) {
    // A node that is forced down while it boots shows as off a moment before its drain is cleared.
    memory.admin_drain = on || node.closing ? node.reason : "";
  } else if (!memory.admin_drain.empty() && !on) {
    pass.act({.kind = Kind::kDrain, .node = name, .text = memory.admin_drain});
  } else if (node.drain == Node::Drain::kNone && !node.down) {
    memory.admin_drain.clear();
  }
}

// Forcing requeues the node's jobs, so it must still be the node that was found dead.
bool is_still_dead(const Pass& pass, const std::string& name, const Node& node, Time since) {
  if (node.power == Node::Power::kUp) return true;
  const auto& jobs = pass.jobs_of(name);
  return (node.power == Node::Power::kPoweringUp || node.power == Node::Power::kWaking) &&
         std::ranges::any_of(jobs, [&](const Job* job) { return job->start <= since; });
}

void keep_waiting(Pass& pass, const std::string& name, const Node& node) {
  if (node.power != Node::Power::kPoweringUp || !renewal_due(pass, name)) return;
  pass.act({.kind = Kind::kPowerUp, .node = name});
  pass.state.renewed[name] = pass.now;
}

// Slurm 22.05 finishes a requeue only if the job's last node is DOWN already or runs its epilog.
// Otherwise the next run keeps the submit time, and leaks its GPUs. So one node fails the job, by
// way of DOWN, and its other nodes get a moment.
void force_dead_node(Pass& pass, const std::string& name, const Node& node, Time since,
                     std::set<JobId>& failed) {
  const auto& jobs = pass.jobs_of(name);
  const bool occupied = node.power == Node::Power::kUp && node.busy;
  const bool completing =
      std::ranges::all_of(jobs, [&](const Job* job) { return failed.contains(job->id); });
  if (occupied && completing && pass.now < since + kTimeForEpilog) return;
  for (const auto* job : jobs) failed.insert(job->id);
  // Slurm's delay starts again when a requeued job leaves its last node.
  if (occupied && jobs.empty()) hurry_requeued(pass, name);
  pass.act({.kind = Kind::kPowerDownForce, .node = name, .text = occupied ? kMachineGone : ""});
}

// Slurm takes a node that is forced down, or set DOWN, off the list that backfill plans with, and
// powering down does not put it back. Setting the node idle does.
void relist(Pass& pass, const std::string& name, const Node& node, NodeMemory& memory) {
  if (!memory.unlisted || node.down || node.busy) return;
  // It would undo an admin's drain. Resuming the node will do the same as this.
  if (node.drain == Node::Drain::kNone && memory.admin_drain.empty()) {
    pass.act({.kind = Kind::kSetIdle, .node = name});
  } else if (node.power != Node::Power::kOff) {
    return;
  }
  memory.unlisted = false;
}

// Slurm keeps a node's last reason after it has powered down, and will not replace it with the
// cause of a later drain. Setting the node idle clears it.
void clear_old_reason(Pass& pass, const std::string& name, const Node& node,
                      const NodeMemory& memory) {
  const bool healthy = !node.down && node.drain == Node::Drain::kNone && memory.admin_drain.empty();
  if (node.power == Node::Power::kOff && healthy && !node.busy && !node.reason.empty()) {
    pass.act({.kind = Kind::kSetIdle, .node = name});
  }
}

// When a job that has a node to itself goes on without it, Slurm never takes the job off the node's
// count. Until it is reconfigured, it then shuns the node after every job. A static node is cleared
// by its next answer to a ping, and one that is off only by being set DOWN.
void unblock(Pass& pass, const std::string& name, const Node& node, NodeMemory& memory) {
  if (node.unblocking) memory.blocked = false;
  const bool in_service =
      !node.down && node.drain == Node::Drain::kNone && memory.admin_drain.empty();
  if (!memory.blocked || !in_service || node.busy || pass.serving.contains(name)) return;
  pass.act({.kind = Kind::kSetDown, .node = name, .text = kUnblocking});
}

// A slurmctld that was killed can bring back a job that had ended, and then waits for ever to hear
// from its node. The node never falls silent if its address answers for another by now.
bool has_no_slurmd(Pass& pass, const Node& node) {
  if (node.silent) return true;
  return node.power == Node::Power::kUp && node.busy &&
         std::ranges::any_of(pass.serving, [&](const auto& entry) {
           // A stray's node is only guessed from its address.
           return contains(entry.second->addresses, node.address) &&
                  !pass.order_of(*entry.second).stray();
         });
}

// It can also forget an address that we had seen in place, and then cannot reach the node.
void keep_address(Pass& pass, const std::string& name, const Node& node, const Machine& machine) {
  if (machine.addresses.empty() || contains(machine.addresses, node.address)) return;
  pass.act({.kind = Kind::kSetAddress, .node = name, .text = machine.addresses.front()});
}

void tend_node(Pass& pass, const std::string& name, const Node& node, NodeMemory& memory,
               std::set<JobId>& failed) {
  keep_admin_drain(pass, name, node, memory);
  const auto entry = pass.serving.find(name);
  const bool served = entry != pass.serving.end();
  if (!served && !memory.dead && has_no_slurmd(pass, node)) memory.dead = pass.now;
  if (memory.dead && !is_still_dead(pass, name, node, *memory.dead)) memory.dead.reset();
  if (node.power == Node::Power::kOff || node.power == Node::Power::kPoweringDown) {
    pass.state.renewed.erase(name);
    // A late reply can have Slurm drain a node for the fault of a machine that has gone.
    const bool blamed = node.power == Node::Power::kOff && node.drain == Node::Drain::kFault;
    if ((node.timed_out || node.unblocking || blamed) && memory.admin_drain.empty())
      pass.act({.kind = Kind::kResume, .node = name});
    if (!memory.unlisted) clear_old_reason(pass, name, node, memory);
    relist(pass, name, node, memory);
    unblock(pass, name, node, memory);
    return;
  }
  memory.blocked = memory.miscounted;
  if (node.power == Node::Power::kWaking) {
    pass.state.renewed[name] = pass.now;
    return;
  }
  if (served) keep_address(pass, name, node, *entry->second);
  const auto partition = partition_of_node(pass.config, name);
  const bool shared = partition && partition->mode != Mode::kExclusive;
  // Slurm may be about to give a node that has just lost its job to the next one in line, and a
  // power_down_asap that came after that could not be undone.
  const bool in_demand = shared && pass.now < node.last_busy + kTimeToSchedule &&
                         pass.in_demand.contains({partition->pool, partition->mode});
  const bool wanted = pass.wanted_nodes.contains(name) || in_demand ||
                      (served && !node.busy && entry->second->mode != Mode::kExclusive);
  // Only a drained node is forced while idle: no job can have been put on it since we looked.
  const bool drained = node.drain != Node::Drain::kNone && !node.busy;
  if (memory.dead || node.down || drained) {
    memory.unlisted = true;
    if (memory.dead && !node.down) return force_dead_node(pass, name, node, *memory.dead, failed);
    return pass.act({.kind = Kind::kPowerDownForce, .node = name});
  }
  const bool up = node.power == Node::Power::kUp;
  if (shared) {
    if ((up && !served) || (!node.busy && !wanted)) pass.power_down_when_idle(name);
  } else if (!node.busy) {
    pass.power_down_when_idle(name);
  } else if (up || served) {
    pass.close(name);
  }
  if ((!served || pass.in.ledger_stuck) && (wanted || node.busy)) keep_waiting(pass, name, node);
}

// Slurm looks for nodes to power down when any node has changed, and otherwise every 10 s. It
// misses a change in the very second of a look, so writing one address again spares a machine that
// wait.
void prompt_power_down(Pass& pass) {
  for (const auto& [name, machine] : pass.serving) {
    const auto* node = pass.node(name);
    if (node == nullptr || node->power != Node::Power::kUp || !node->closing || node->busy)
      continue;
    return pass.act({.kind = Kind::kSetAddress, .node = name, .text = node->address});
  }
}

}  // namespace

bool renewal_due(Pass& pass, const std::string& node) {
  const auto& jobs = pass.jobs_of(node);
  const auto since = jobs.empty() ? pass.in.up_since - kLongestRenewal : jobs.front()->start;
  const auto renewed = pass.state.renewed.try_emplace(node, since).first->second;
  return pass.now >= renewed + std::clamp(pass.node(node)->resume_timeout / 4, 2s, kLongestRenewal);
}

void lift_late_drains(Pass& pass) {
  for (const auto& [name, node] : pass.in.cluster->nodes) {
    // The drain can also arrive after the node has powered down by itself.
    if (node.drain != Node::Drain::kIdle || (!node.busy && node.power != Node::Power::kOff))
      continue;
    pass.act({.kind = Kind::kUndrain, .node = name});
    const auto served = pass.serving.find(name);
    if (node.busy && served != pass.serving.end()) keep_in_service(*served->second);
  }
}

// A reconfigure makes slurmctld look up each node that powers up, and Debian's 22.05 then answers
// nobody for 10 s for each name that does not resolve.
void address_waiting_nodes(Pass& pass) {
  for (const auto& [name, node] : pass.in.cluster->nodes) {
    const bool waits = node.power == Node::Power::kWaking || node.power == Node::Power::kPoweringUp;
    if (waits && node.address == name && !pass.serving.contains(name)) {
      pass.act({.kind = Kind::kSetAddress, .node = name, .text = kNoAddress});
    }
  }
}

void tend_nodes(Pass& pass) {
  std::set<JobId> failed;
  for (const auto& [name, node] : pass.in.cluster->nodes) {
    NodeMemory memory;
    if (auto known = pass.state.nodes.extract(name)) memory = std::move(known.mapped());
    tend_node(pass, name, node, memory, failed);
    if (memory != NodeMemory{}) pass.state.nodes.emplace(name, std::move(memory));
  }
  prompt_power_down(pass);
}

void sync_reservations(Pass& pass) {
  const auto& existing = pass.in.cluster->reservations;
  const auto our_prefix = pass.reservation_name("", "");
  for (const auto& [name, reservation] : existing) {
    if (!name.starts_with(our_prefix) || pass.reservations.contains(name)) continue;
    // A fence stays for as long as Slurm could put a job on the machine behind it.
    const bool guards =
        reservation.accounts.empty() && std::ranges::any_of(reservation.nodes, [&](const auto& n) {
          const auto* node = pass.node(n);
          return node != nullptr && node->power == Node::Power::kUp;
        });
    if (!guards) pass.act({.kind = Kind::kDeleteReservation, .reservation = reservation});
  }
  for (const auto& [name, wanted] : pass.reservations) {
    const auto found = existing.find(name);
    if (found == existing.end()) {
      pass.act({.kind = Kind::kCreateReservation, .reservation = wanted});
    } else if (!wanted.accounts.empty() &&
               (found->second.nodes != wanted.nodes || found->second.accounts != wanted.accounts ||
                found->second.end != wanted.end)) {
      pass.act({.kind = Kind::kUpdateReservation, .reservation = wanted});
    }
  }
}

}  // namespace capacity::reconciling
