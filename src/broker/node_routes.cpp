#include <algorithm>

#include "broker/routes.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "model/amend.h"
#include "system/network.h"
#include "views/views.h"

namespace capacity {
namespace {

// A node service that hangs must not hold up its jobs for ever.
constexpr Seconds kTimeToTakeNames = 10s;
constexpr std::size_t kLongestWords = 600;

Refusal unless_user(const Broker& broker, const Waiter& waiter, Uid expected,
                    std::string_view role) {
  if (waiter.call.caller == expected || waiter.call.caller == Uid{0}) return std::nullopt;
  // Until Slurm has been read we do not know who that is.
  if (!broker.slurm_problem.empty()) return Answer{503, broker.slurm_problem};
  return Answer{403, fmt::format("only {} may do that", role)};
}

// An address may be reused, so a machine that is on its way out comes last.
const std::pair<const MachineId, Machine>* machine_at(const State& state,
                                                      const std::string& address) {
  const std::pair<const MachineId, Machine>* found = nullptr;
  for (const auto& entry : state.machines) {
    if (!contains(entry.second.addresses, address)) continue;
    if (found == nullptr || entry.second.state < found->second.state) found = &entry;
  }
  return found;
}

// Null for a stray too. Its generation is lost, and any answer would stop the slurmd under its job.
const std::pair<const MachineId, Machine>* calling_machine(const State& state,
                                                           const Waiter& waiter) {
  const auto* entry = machine_at(state, waiter.call.address);
  return entry == nullptr || state.orders.at(entry->second.order).stray() ? nullptr : entry;
}

Answer unknown_machine(const Waiter& waiter) {
  return {403, "no order of ours lists the address " + waiter.call.address};
}

const Peers& peers_of(Broker& broker) {
  return broker.peers ? *broker.peers : broker.peers.emplace(broker.state, broker.inputs.cluster);
}

// None while the machine has all that there is to tell it.
std::optional<api::JoinReply> news_for(Broker& broker, const Machine& machine,
                                       const api::Join& seen, bool anyway) {
  const auto* cluster = broker.inputs.cluster;
  const bool renamed = machine.generation != seen.generation;
  // Without Slurm's word a machine's peers are not known, so it keeps those that it has.
  const bool keeps_hosts = seen.hosts_id == 0 || (cluster == nullptr && !renamed);
  const auto id = keeps_hosts ? seen.hosts_id : peers_of(broker).id_of(machine);
  if (!renamed && id == seen.hosts_id && !anyway) return std::nullopt;
  api::JoinReply news{machine.generation, machine.node, machine.lease_end, machine.stint.gpus, id};
  if (id != seen.hosts_id) news.hosts = peers_of(broker).of(machine);
  if (cluster != nullptr) news.slurmd_log = cluster->slurmd_log;
  return news;
}

// A machine that is up already learns of a job's other nodes only after Slurm has allocated it.
bool awaits_names(Broker& broker, const Cluster& cluster, JobId id) {
  const auto job = cluster.jobs.find(id);
  return job != cluster.jobs.end() && job->second.heterogeneous &&
         broker.inputs.now < job->second.start + kTimeToTakeNames &&
         peers_of(broker).awaited_by(job->second);
}

bool speaks_for(const Broker& broker, const std::string& address, const std::string& node) {
  const auto* machine = machine_at(broker.state, address);
  if (machine != nullptr) return machine->second.nodes_served.contains(node);
  return !broker.inputs.cluster->nodes.contains(node) &&
         contains(addresses_of(broker.slurm.address_of(node)), address);
}

Run* stored_run(Broker& broker, JobId job, int restarts) {
  auto& runs = broker.state.runs;
  for (auto it = runs.lower_bound({job, Time{}}); it != runs.end() && it->first.job == job; ++it) {
    if (it->second.restarts == restarts) return &it->second;
  }
  // It is committed with the record, and the next pass lets it go again.
  const auto stored = broker.ledger->find_run(job, restarts).value_or(std::nullopt);
  return stored ? &runs.emplace(stored->record.key, *stored).first->second : nullptr;
}

Run* run_of(Broker& broker, const MeterRecord& record) {
  auto* run = stored_run(broker, record.job, record.restarts);
  if (record.kind != MeterRecord::Kind::kEpilog || record.restarts == 0) return run;
  // Slurm counts a requeue before it runs the old run's epilog.
  const bool opened =
      run != nullptr && std::ranges::any_of(run->record.nodes, [&](const Metered& on) {
        return on.node == record.node && on.opened && *on.opened <= record.time;
      });
  return opened ? run : stored_run(broker, record.job, record.restarts - 1);
}

api::MeterReply notices_for(const std::set<const Run*>& runs,
                            const std::map<std::string, bool>& nodes) {
  api::MeterReply due;
  for (const auto* run : runs) {
    if (run->notice && !run->ended && nodes.contains(run->notice->node))
      due.notices.push_back(*run->notice);
    const auto& warning = run->usage.warning;
    if (warning && !warning->told && nodes.contains(warning->notice.node)) {
      due.notices.push_back(warning->notice);
    }
  }
  return due;
}

}  // namespace

Refusal handle(Broker& broker, const api::Wake&, Waiter& waiter) {
  answer_with(waiter, "");
  return unless_user(broker, waiter, broker.slurm.rights().slurm_user, "SlurmUser");
}

Refusal handle(Broker& broker, const api::Gate& request, Waiter& waiter) {
  if (auto refusal = unless_user(broker, waiter, broker.slurm.rights().slurm_user, "SlurmUser")) {
    return refusal;
  }
  if (const auto tag = find_tag(request.tag)) broker.inputs.tags[request.job] = *tag;
  if (request.client_listens) broker.inputs.clients[request.job] = *request.client_listens;
  waiter.needs_commit = false;
  waiter.answer = [&broker, request](bool last) -> std::optional<Answer> {
    api::GateReply gate{.reason = request.reason};
    if (const auto* cluster = broker.inputs.cluster) {
      gate.leave = gate_may_open(broker.state, *cluster, request.job, request.restarts);
      const auto reason =
          gate.leave ? "" : wait_reason(broker.state, cluster->jobs.at(request.job));
      // Slurm would send a batch job's message to its first node, which is not up.
      if (!reason.empty() && cluster->jobs.at(request.job).interactive)
        gate.reason = "waiting " + reason;
      gate.leave = gate.leave && !awaits_names(broker, *cluster, request.job);
    }
    if (!gate.leave && gate.reason == request.reason && !last) return std::nullopt;
    return reply(gate);
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Boot& request, Waiter& waiter) {
  if (auto refusal = unless_user(broker, waiter, broker.slurm.rights().slurmd_user, "SlurmdUser")) {
    return refusal;
  }
  const auto* entry = calling_machine(broker.state, waiter);
  const auto* pool =
      entry == nullptr ? nullptr : find_pool(broker.config, entry->second.stint.pool);
  if (pool == nullptr) return unknown_machine(waiter);
  waiter.check_in = CheckIn{
      .machine = entry->first, .ready = false, .said = one_line(request.waits_for, kLongestWords)};
  waiter.needs_commit = false;
  const auto& config = broker.config;
  const api::MachineSettings settings{config.node, config.slurm.scontrol,
                                      config.slurm.resume_timeout, pool->boot_allowance};
  waiter.answer = [answer = reply(settings)](bool) { return answer; };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Join& request, Waiter& waiter) {
  if (auto refusal = unless_user(broker, waiter, broker.slurm.rights().slurmd_user, "SlurmdUser")) {
    return refusal;
  }
  const auto* entry = calling_machine(broker.state, waiter);
  if (entry == nullptr) return unknown_machine(waiter);
  waiter.check_in = CheckIn{.machine = entry->first,
                            .gpus = request.gpus,
                            .fault = request.fault,
                            .said = request.errors.empty()
                                        ? ""
                                        : "slurmd said: " + one_line(request.errors, kLongestWords),
                            .failed_job = request.failed_job,
                            .hosts_id = request.hosts_id,
                            .configless = request.configless};
  // The machine's long poll is offered to every pass too, and would take back what this one says.
  if (request.is_report) {
    for (auto& other : broker.waiters) {
      if (other.check_in && other.check_in->machine == entry->first)
        other.check_in = waiter.check_in;
    }
  }
  waiter.answer = [&broker, id = entry->first, request,
                   unknown = unknown_machine(waiter)](bool last) -> std::optional<Answer> {
    const auto found = broker.state.machines.find(id);
    if (found == broker.state.machines.end()) return unknown;
    const auto news = news_for(broker, found->second, request, last || request.is_report);
    return news ? std::optional(reply(*news)) : std::nullopt;
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::GetHosts& request, Waiter& waiter) {
  waiter.needs_commit = false;
  waiter.answer = [&broker, seen = request.id](bool last) -> std::optional<Answer> {
    if (!broker.hosts) {
      auto hosts = all_hosts(broker.state);
      broker.hosts = {hosts_id(hosts), std::move(hosts)};
    }
    return broker.hosts->id == seen && !last ? std::nullopt : std::optional(reply(*broker.hosts));
  };
  return std::nullopt;
}

Refusal handle(Broker& broker, const api::Meter& request, Waiter& waiter) {
  if (auto refusal = unless_user(broker, waiter, broker.slurm.rights().slurmd_user, "SlurmdUser")) {
    return refusal;
  }
  const auto outcome = std::make_shared<Answer>();
  const auto not_before = std::make_shared<Time>();
  waiter.needs_slurm = true;
  // After the pass, which knows of any run that a node can have heard of.
  waiter.amend = [&broker, request, address = waiter.call.address, outcome, not_before] {
    if (broker.inputs.cluster == nullptr) {
      *outcome = {503, broker.slurm_problem};
      return;
    }
    std::map<std::string, bool> trusted;
    std::set<const Run*> runs;
    for (const auto& record : request.records) {
      const auto [node, is_new] = trusted.try_emplace(record.node);
      if (is_new) node->second = speaks_for(broker, address, record.node);
      if (!node->second) {
        *outcome = {
            403, fmt::format("{} is not the address of node {}", address, one_line(record.node))};
      } else if (auto* run = run_of(broker, record)) {
        apply_record(*run, record);
        runs.insert(run);
      }
    }
    if (outcome->status != 200) return;
    const auto due = notices_for(runs, trusted);
    for (const auto& notice : due.notices) *not_before = std::max(*not_before, notice.time);
    *outcome = reply(due);
  };
  // A node shows a notice as soon as it has it, so the reply waits until that is due.
  waiter.answer = [&broker, outcome, not_before](bool last) {
    return last || broker.inputs.now >= *not_before ? std::optional(*outcome) : std::nullopt;
  };
  return std::nullopt;
}

}  // namespace capacity
