#include "tests/simulator/promises.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "tests/simulator/world.h"
#include "views/views.h"

namespace capacity::model {
namespace {

constexpr Seconds kLongestUnwanted = 5min;
constexpr int kMostSilentPasses = 5;

template <class... Args>
[[noreturn]] void broken(const char* promise, fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(
      fmt::format("{}: {}", promise, fmt::format(format, std::forward<Args>(args)...)));
}

const Job* job_of(const Cluster& cluster, const Purpose& purpose) {
  if (!purpose.value.starts_with("job ")) return nullptr;
  const JobId id{static_cast<std::uint32_t>(parse_count(purpose.value.substr(4)).value())};
  const auto found = cluster.jobs.find(id);
  return found == cluster.jobs.end() ? nullptr : &found->second;
}

bool runs_on(const Job& job, const std::string& node) {
  return job.state == Job::State::kRunning && contains(job.nodes, node);
}

}  // namespace

void Promises::excuse_outage() { last_outage_ = w_.now; }

void Promises::excuse_lost_ledger() {
  ledger_lost_ = true;
  for (const auto& [key, request] : w_.cloud.requests) excused_.insert(key);
}

void Promises::excuse_other_config() { other_config_ = true; }

const Vm* Promises::vm_serving(const std::string& node) const {
  const auto vm = w_.cloud.vms.find(w_.slurm.cluster.nodes.at(node).address);
  return vm != w_.cloud.vms.end() && vm->second.node == node ? &vm->second : nullptr;
}

void Promises::check_start(const Job& job) const {
  const Vm& first = w_.vm_of(job.id);
  for (const auto& node : job.nodes) {
    const Vm& vm = w_.cloud.vms.at(w_.slurm.cluster.nodes.at(node).address);
    if (vm.released) broken("only ours", "job {} starts on a released machine", job.label);
    // An outage can come between the broker's check and the start.
    const auto margin = find_partition(w_.config, job.partition)->pool->margin;
    const bool delayed =
        last_outage_ >= vm.slurmd_started && w_.now - vm.slurmd_started > margin / 2;
    if (vm.seen.ends && job.start + job.limit > *vm.seen.ends && !delayed) {
      broken("no job outlives its lease", "job {} on {}", job.label, vm.seen.name);
    }
    if (vm.source != first.source || vm.zone != first.zone) {
      broken("all or nothing", "job {} is split over sources or zones", job.label);
    }
    if (!other_config_ && !contains(find_tag(job.admin_comment)->sources, vm.source)) {
      broken("spending is bounded", "job {} did not ask for {}", job.label, vm.source);
    }
  }
}

void Promises::check_world() {
  const Cluster& cluster = w_.slurm.cluster;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.state == Job::State::kRunning && started_.insert(job.run()).second) check_start(job);
    // Slurm ends a job only when it is there to do so.
    if (job.state == Job::State::kEnded && job.end > job.start + job.limit) overran_.insert(id);
  }
  for (const auto& [name, node] : cluster.nodes) {
    if (!node.timed_out) {
      timed_out_.erase(name);
    } else if (timed_out_.insert(name).second && !other_config_ &&
               w_.now - last_outage_ > node.resume_timeout) {
      broken("a waiting job keeps its place", "{} timed out with the broker up", name);
    }
  }
  const auto& committed = w_.broker.ledger().state().orders;
  for (const auto& [key, request] : w_.cloud.requests) {
    const auto order = committed.find(key);
    const bool known = order != committed.end() && order->second.state != Order::State::kGone;
    if (!known && !excused_.contains(key)) {
      broken("no leak", "order {} is in the cloud and not in the ledger", key.value);
    }
  }
}

void Promises::check_new_order(const State& state, const Order& order) const {
  int live = 0;
  std::map<Purpose, int> coming;
  for (const auto& [key, other] : state.orders) {
    if (!other.open() || other.stray() || other.pool != order.pool) continue;
    coming[other.purpose] = other.count;
    if (other.purpose != order.purpose) continue;
    ++live;
    if (key != order.key && other.source == order.source && other.zone == order.zone) {
      broken("never twice", "{} has two orders at {}", order.purpose.value, order.source);
    }
  }
  if (live > 2) broken("never twice", "{} has {} orders", order.purpose.value, live);
  int held = 0;
  for (const auto& [purpose, count] : coming) held += count;
  for (const auto& [id, machine] : state.machines) {
    if (machine.claim == order.purpose) {
      broken("never twice", "{} orders what it has", order.purpose.value);
    }
    const Order& its = state.orders.at(machine.order);
    if (machine.usable() && its.delivered() && its.pool == order.pool) ++held;
  }
  // A second order only stands in for the first, which had room.
  if (live == 1 && held > find_pool(w_.broker.config, order.pool)->max_machines) {
    broken("spending is bounded", "pool {} would hold {} machines", order.pool, held);
  }
}

void Promises::check_withdrawal(const State& state, const Order& order) const {
  const auto* job = job_of(w_.slurm.cluster, order.purpose);
  const auto run = ordered_for_.find(order.key);
  if (job == nullptr || job->state != Job::State::kWaiting || run == ordered_for_.end() ||
      job->run() != run->second || order.reason != "no longer needed" || other_config_) {
    return;
  }
  const auto memory = state.jobs.find(job->id);
  const auto record = state.runs.find(job->run());
  const bool stopped = job->held || (memory != state.jobs.end() && memory->second.hold) ||
                       (record != state.runs.end() && !record->second.ending.empty());
  if (!stopped) broken("a waiting job keeps its place", "job {} lost its order", job->label);
}

void Promises::check_reasons(const State& state, const Cluster& seen) {
  for (const auto& [id, job] : seen.jobs) {
    if (job.state != Job::State::kWaiting || !find_partition(w_.broker.config, job.partition))
      continue;
    const auto memory = state.jobs.find(id);
    const bool joining = std::ranges::any_of(state.machines, [&, &job = job](const auto& entry) {
      return contains(job.nodes, entry.second.node) || entry.second.claim;
    });
    const bool partly_up = std::ranges::any_of(job.nodes, [&](const std::string& node) {
      return seen.nodes.at(node).power == Node::Power::kUp;
    });
    const bool explained = job.held || joining || partly_up || !wait_reason(state, job).empty() ||
                           (memory != state.jobs.end() && memory->second.hold);
    int& silent = silent_passes_[job.run()];
    silent = explained ? 0 : silent + 1;
    if (silent > kMostSilentPasses) broken("always a reason", "job {} has none", job.label);
  }
}

void Promises::check_spares(const State& state) {
  for (const auto& [id, machine] : state.machines) {
    const bool unwanted = machine.usable() && machine.node.empty() && !machine.claim &&
                          !machine.earmark && state.orders.at(machine.order).delivered();
    Seconds& time = unwanted_for_[id];
    time = unwanted ? time + std::min<Seconds>(w_.now - last_pass_, 10s) : 0s;
    if (time > kLongestUnwanted) broken("no leak", "nothing uses {}", machine.name);
  }
}

void Promises::check_pass(const State& state, const Cluster* seen) {
  for (const auto& [key, order] : state.orders) {
    const auto [known, is_new] = orders_.try_emplace(key, order.state);
    if (is_new && order.open() && !order.stray()) {
      check_new_order(state, order);
      if (const auto* job = job_of(*seen, order.purpose)) ordered_for_[key] = job->run();
    }
    if (known->second < Order::State::kGranted && order.state == Order::State::kReleasing) {
      check_withdrawal(state, order);
    }
    known->second = order.state;
  }
  for (const auto& [id, memory] : state.jobs) {
    const auto spent = state.spent.find(id);
    if (memory.tag && memory.tag->max_cost && spent != state.spent.end() &&
        spent->second > *memory.tag->max_cost && !overran_.contains(id)) {
      broken("spending is bounded", "job {} is past its --max-cost", id.value);
    }
  }
  if (seen == nullptr) return;
  // The broker decides nothing while it doubts the list of jobs.
  if (!state.jobs_missing) check_reasons(state, *seen);
  check_spares(state);
  last_pass_ = w_.now;
}

void Promises::check_action(const SlurmAction& action) const {
  using Kind = SlurmAction::Kind;
  const Cluster& cluster = w_.slurm.cluster;
  const auto& reservation = action.reservation.name;
  if (!reservation.empty() && !reservation.starts_with("capacity_" + w_.config.install_id + "_")) {
    broken("only ours", "it changes the reservation {}", reservation);
  }
  if (action.kind == Kind::kResume && !cluster.nodes.at(action.node).timed_out &&
      !cluster.nodes.at(action.node).unblocking) {
    broken("only ours", "it resumes {}, which an admin took out", action.node);
  }
  if (action.kind == Kind::kUndrain && cluster.nodes.at(action.node).drain == Node::Drain::kAdmin) {
    broken("only ours", "it lifts an admin's drain of {}", action.node);
  }
  if (action.kind == Kind::kCancel && cluster.jobs.at(action.job).state == Job::State::kRunning) {
    broken("Slurm comes first", "it cancels running job {}", action.job.value);
  }
  if (action.kind != Kind::kPowerDownForce) return;
  const auto* vm = vm_serving(action.node);
  for (const auto& [id, job] : cluster.jobs) {
    if (runs_on(job, action.node) && vm != nullptr && vm->up()) {
      broken("Slurm comes first", "it forces {} down under job {}", action.node, job.label);
    }
  }
}

void Promises::check_delete(const Vm& vm) const {
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (runs_on(job, vm.node) && vm_serving(vm.node) == &vm) {
      broken("only ours", "{} is released under job {}", vm.seen.name, job.label);
    }
  }
}

// Each life of a machine has one stint that follows no other. A gap or an overlap makes a second.
void Promises::check_books(const State& committed) const {
  if (ledger_lost_) return;
  std::map<std::string, std::map<Time, int>> edges;
  for (const auto& stint : w_.stints) {
    if (stint.use == Use::kUnusedReservation) continue;
    if (*stint.to < stint.from) broken("the books balance", "{} ends early", stint.machine);
    ++edges[stint.machine][stint.from];
    --edges[stint.machine][*stint.to];
  }
  for (const auto& [id, machine] : committed.machines) {
    if (!machine.stint.to) ++edges[machine.name][machine.stint.from];
  }
  std::map<std::string, int> lives;
  for (const auto& [address, vm] : w_.cloud.vms) ++lives[vm.seen.name];
  for (const auto& [name, counts] : edges) {
    int starts = 0;
    for (const auto& [time, count] : counts) starts += std::max(count, 0);
    if (starts > lives[name]) broken("the books balance", "{} has a gap or an overlap", name);
  }
}

void Promises::check_closed_books() const {
  if (ledger_lost_) return;
  const auto stored = w_.broker.ledger().stints_between({}, w_.now + kDay).value();
  std::map<std::string, Seconds> booked;
  for (const auto& stint : stored) {
    if (stint.use == Use::kUnusedReservation) continue;
    if (!stint.to) broken("the books balance", "{} is still being booked", stint.machine);
    booked[stint.machine] += stint.to.value_or(stint.from) - stint.from;
  }
  for (const auto& [address, vm] : w_.cloud.vms) {
    // One that came and went between two looks is not in the ledger.
    if (vm.seen.name != address || !booked.contains(address) || excused_.contains(vm.order))
      continue;
    const auto life = vm.ended.value_or(w_.now) - *vm.seen.started;
    if (booked[address] < life - 2 * kLargestClockError) {
      broken("the books balance", "{} lived for {} s, and {} are booked", address, life.count(),
             booked[address].count());
    }
  }
}

}  // namespace capacity::model
