#include "reconcile/steer/nodes.h"

#include <algorithm>
#include <set>

#include "capacity/text.h"
#include "reconcile/admit/moves.h"
#include "reconcile/observe/machines.h"

namespace capacity::reconciling {
namespace {

// Renewing often keeps nearly all of ResumeTimeout in hand for an outage of the broker.
constexpr Seconds kLongestRenewal = 1min;
constexpr Seconds kTimeForEpilog = 5s;
// A job that Slurm has not put on a free node by then cannot use it.
constexpr Seconds kTimeToSchedule = 30s;
// A TCP connection to it fails at once, and sends nothing.
constexpr const char* kNoAddress = "255.255.255.255";

struct NodeTender {
  const View& view;
  const Fleet& fleet;
  Jobs& jobs;
  Nodes& nodes;
  Effects& out;
  std::set<std::string> wanted;  // The nodes that some need waits on.
  std::set<JobId> failed;        // The jobs that this pass has had Slurm fail.

  // Powering down clears a drain, and the admin's must outlast the machine.
  void keep_admin_drain(const std::string& name, const Node& node, NodeMemory& memory) {
    if (node.drain == Node::Drain::kAdmin) {
      // A node that is forced down while it boots shows as off a moment before its drain is
      // cleared.
      memory.admin_drain = node.on() || node.closing ? node.reason : "";
    } else if (!memory.admin_drain.empty() && !node.on()) {
      out.act(SetNodeState{name, To::kDrain, memory.admin_drain});
    } else if (node.drain == Node::Drain::kNone && !node.down) {
      memory.admin_drain.clear();
    }
  }

  // Forcing requeues the node's jobs, so it must still be the node that was found dead.
  bool is_still_dead(const std::string& name, const Node& node, Time since) const {
    const auto was_there = [&](const Job* job) { return job->start <= since; };
    return node.up() || (node.waits() && std::ranges::any_of(view.slurm.jobs_on(name), was_there));
  }

  // Slurm 22.05 finishes a requeue only if the job's last node is DOWN already or runs its epilog.
  // Otherwise the next run keeps the submit time, and leaks its GPUs. So one node fails the job, by
  // way of DOWN, and its other nodes get a moment.
  void force_dead_node(const std::string& name, const Node& node, Time since) {
    const auto& its_jobs = view.slurm.jobs_on(name);
    const bool occupied = node.up() && node.busy;
    const bool completing =
        std::ranges::all_of(its_jobs, [&](const Job* job) { return failed.contains(job->id); });
    if (occupied && completing && view.now < since + kTimeForEpilog) return;
    for (const auto* job : its_jobs) failed.insert(job->id);
    // Slurm's delay starts again when a requeued job leaves its last node.
    if (occupied && its_jobs.empty()) note_requeued_from(view, jobs, name);
    out.act(SetNodeState{name, To::kPowerDownForce, occupied ? kMachineGone : ""});
  }

  // A slurmctld that was killed can bring back a job that had ended, and then waits for ever to
  // hear from its node. If that is not up, Slurm does not even ask it.
  bool waits_under_revived_job(const std::string& name, const Node& node) const {
    return node.waits() && std::ranges::any_of(view.slurm.jobs_on(name), [&](const Job* job) {
             return job->state == Job::State::kRunning && !job->was_suspended &&
                    view.now > job->start + kTimeToRegister;
           });
  }

  // A revived node never falls silent if its address answers for another by now.
  bool has_no_slurmd(const std::string& name, const Node& node) const {
    if (node.waits()) return waits_under_revived_job(name, node);
    if (node.silent) return true;
    return node.up() && node.busy &&
           std::ranges::any_of(fleet.at_address(node.address), [&](const Machine* machine) {
             // A stray's node is only guessed from its address.
             return machine->serves() && !fleet.order_of(*machine).stray();
           });
  }

  void tend_node_that_is_off(const std::string& name, const Node& node, NodeMemory& memory,
                             bool served) {
    nodes.renewed.erase(name);
    const bool off = node.power == Node::Power::kOff;
    const bool undrained = node.drain == Node::Drain::kNone && memory.admin_drain.empty();
    const bool free = !node.down && !node.busy;
    // A late reply can have Slurm drain a node for the fault of a machine that has gone.
    const bool blamed = off && node.drain == Node::Drain::kFault;
    if ((node.timed_out || node.unblocking || blamed) && memory.admin_drain.empty())
      out.act(SetNodeState{name, To::kResume});

    // Setting a node idle mends two things. Slurm takes a node that is forced down, or set DOWN,
    // off the list that backfill plans with, and powering down does not put it back. It also keeps
    // a node's last reason, and will not replace that with the cause of a later drain. A drained
    // node is left alone, since resuming it does the same.
    if (free && undrained && (memory.unlisted || (off && !node.reason.empty())))
      out.act(SetNodeState{name, To::kIdle});
    if (free && (undrained || off)) memory.unlisted = false;

    // When a job that has a node to itself goes on without it, Slurm never takes the job off the
    // node's count. Until it is reconfigured, it then shuns the node after every job. A static node
    // is cleared by its next answer to a ping, and one that is off only by being set DOWN.
    if (node.unblocking) memory.blocked = false;
    if (memory.blocked && free && undrained && !served)
      out.act(SetNodeState{name, To::kDown, kUnblocking});
  }

  bool is_wanted(const std::string& name, const Node& node, const Partition& partition,
                 const Machine* machine) const {
    if (wanted.contains(name) || (machine != nullptr && machine->mode != Mode::kExclusive))
      return true;
    // Slurm may be about to give a node that has just lost its job to the next one in line, and a
    // power_down_asap that came after that could not be undone.
    return partition.mode != Mode::kExclusive && view.now < node.last_busy + kTimeToSchedule &&
           has_job_in_line(view, partition);
  }

  void tend_node_that_is_on(const std::string& name, const Node& node, NodeMemory& memory,
                            const Machine* machine) {
    const bool served = machine != nullptr;
    // A slurmctld that was killed can forget an address that we had seen in place.
    if (served && !machine->addresses.empty() && !contains(machine->addresses, node.address))
      out.act(SetAddress{name, machine->addresses.front()});
    // Only a drained node is forced while idle, as no job can have been put on it since we looked.
    if (memory.dead || node.down || (node.drain != Node::Drain::kNone && !node.busy)) {
      memory.unlisted = true;
      if (memory.dead && !node.down) return force_dead_node(name, node, *memory.dead);
      return out.act(SetNodeState{name, To::kPowerDownForce});
    }
    const auto partition = partition_of_node(view.config, name).value_or(Partition{});
    const bool in_use = node.busy || is_wanted(name, node, partition, machine);
    if (partition.mode != Mode::kExclusive) {
      if ((node.up() && !served) || !in_use) out.power_down_when_idle(name);
    } else if (!node.busy) {
      out.power_down_when_idle(name);
    } else if (node.up() || served) {
      out.close(name);
    }
    if (!node.up() && in_use && (!served || view.in.ledger_stuck) &&
        renewal_due(view, nodes, name)) {
      out.act(SetNodeState{name, To::kPowerUp});
      nodes.renewed[name] = view.now;
    }
  }

  void tend(const std::string& name, const Node& node) {
    const NodeMemory& before = nodes.memory.get(name);
    NodeMemory memory = before;
    keep_admin_drain(name, node, memory);
    const auto* machine = fleet.serving(name);
    if (machine == nullptr && !memory.dead && has_no_slurmd(name, node)) memory.dead = view.now;
    if (memory.dead && !is_still_dead(name, node, *memory.dead)) memory.dead.reset();
    if (!node.off()) memory.blocked = memory.miscounted;
    if (node.off()) tend_node_that_is_off(name, node, memory, machine != nullptr);
    if (node.on() || (memory.dead && waits_under_revived_job(name, node)))
      tend_node_that_is_on(name, node, memory, machine);
    if (node.power == Node::Power::kWaking) nodes.renewed[name] = view.now;
    if (memory == NodeMemory{}) return nodes.memory.erase(name);
    if (memory != before) nodes.memory.edit(name) = std::move(memory);
  }
};

}  // namespace

bool renewal_due(const View& view, const Nodes& nodes, const std::string& node) {
  const auto period = std::clamp(view.slurm.node(node)->resume_timeout / 4, 2s, kLongestRenewal);
  const auto renewed = nodes.renewed.find(node);
  return renewed == nodes.renewed.end() || view.now >= renewed->second + period;
}

void lift_late_drains(const Scope& scope, Fleet& fleet, Effects& out) {
  for (const auto& [name, node] : scope.nodes) {
    // The drain can also arrive after the node has powered down by itself.
    if (node.drain != Node::Drain::kIdle || (!node.busy && node.power != Node::Power::kOff))
      continue;
    out.act(SetNodeState{name, To::kUndrain});
    const auto* machine = fleet.serving(name);
    if (!node.busy || machine == nullptr || !machine->idled_out) continue;
    fleet.update(*machine, [](Machine& next) {
      next.retiring = next.idled_out = false;
      next.reason.clear();
    });
  }
}

void address_waiting_nodes(const View& view, const Scope& scope, const Fleet& fleet, Nodes& nodes,
                           Effects& out) {
  for (const auto& [name, node] : scope.nodes) {
    if (!node.waits()) continue;
    if (const auto& its_jobs = view.slurm.jobs_on(name); !its_jobs.empty())
      nodes.renewed.try_emplace(name, its_jobs.front()->start);
    // A reconfigure makes slurmctld look up each node that powers up, and Debian's 22.05 then
    // answers nobody for 10 s for each name that does not resolve.
    if (node.address == name && fleet.serving(name) == nullptr)
      out.act(SetAddress{name, kNoAddress});
  }
}

void tend_nodes(const View& view, const Scope& scope, const Needs& needs, const Fleet& fleet,
                Jobs& jobs, Nodes& nodes, Effects& out) {
  NodeTender tender{view, fleet, jobs, nodes, out};
  for (const auto& need : needs) tender.wanted.insert(need.nodes.begin(), need.nodes.end());
  for (const auto& [name, node] : scope.nodes) tender.tend(name, node);
  // Slurm looks for nodes to power down when any node has changed, and otherwise every 10 s. It
  // misses a change in the very second of a look, so writing one address again spares a machine
  // that wait.
  for (const auto& [name, node] : scope.nodes) {
    if (node.up() && node.closing && !node.busy && fleet.serving(name) != nullptr)
      return out.act(SetAddress{name, node.address});
  }
}

}  // namespace capacity::reconciling
