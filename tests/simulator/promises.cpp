#include "tests/simulator/promises.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "model/amend.h"
#include "tests/simulator/bill_check.h"
#include "tests/simulator/tariffs.h"
#include "tests/simulator/world.h"
#include "views/explain.h"

namespace capacity::model {
namespace {

constexpr Seconds kLongestUnwanted = 5min;
constexpr int kMostSilentSeconds = 5;
constexpr int kMostRequeues = 10;
constexpr Seconds kTimeToTakeConfig = 15s;
// A quiet source has a round each 30 s, and a failing one backs off for as long.
constexpr Seconds kTimeToNotice = 90s;

const Job* job_for(const Cluster& cluster, const Purpose& purpose) {
  const auto found = cluster.jobs.find(purpose.job);
  return found == cluster.jobs.end() ? nullptr : &found->second;
}

bool runs_on(const Job& job, const std::string& node) {
  return job.state == kRunning && contains(job.nodes, node);
}

bool has_any(const std::set<Time>& times, Time from, Time to) {
  const auto first = times.lower_bound(from);
  return first != times.end() && *first <= to;
}

// Whether its owner or the broker has decided that this run will not start.
bool is_stopped(const State& state, const Job& job) {
  const JobMemory& memory = state.jobs.memory.get(job.id);
  return job.held || memory.hold || (memory.move && memory.move->restarts == job.restarts) ||
         !state.jobs.runs.all().get(job.run()).ending.empty();
}

}  // namespace

void Promises::throw_if_broken() const {
  if (!broken_.empty()) throw std::runtime_error(broken_);
}

void Promises::excuse_outage() {
  outages_.insert(w_.now);
  excuse_late_news();
}

void Promises::excuse_late_news() { late_news_.insert(w_.now); }

void Promises::excuse_restart() { restarted_ = w_.now; }

void Promises::excuse_lost_ledger() {
  ledger_lost_ = w_.now;
  for (const auto& [key, request] : w_.cloud.requests) excused_.insert(key);
  for (const auto& [address, vm] : w_.cloud.vms) excused_.insert(vm.order);
}

bool Promises::is_excused(const Job& job) const {
  return job.submit <= ledger_lost_ || lost_jobs_.contains(job.id);
}

bool Promises::may_seem_lost(const TrueRun& run) const {
  const auto has_gone_unheard = [](const Vm* vm) {
    return !vm->up() && !vm->released && !vm->outbox.empty();
  };
  return w_.has_long_jobs && had_outage(run.to, run.to + w_.stride) &&
         std::ranges::any_of(run.vms, has_gone_unheard);
}

bool Promises::had_outage(Time from, Time to) const { return has_any(outages_, from, to); }
bool Promises::had_late_news(Time from, Time to) const { return has_any(late_news_, from, to); }
bool Promises::had_full_disk(Time from, Time to) const { return has_any(full_disk_, from, to); }
bool Promises::had_wrong_clock(Time from, Time to) const { return has_any(wrong_clock_, from, to); }

Time Promises::noticed_by(Time time) const {
  auto deadline = time + kTimeToNotice;
  for (auto late = late_news_.lower_bound(time); late != late_news_.end() && *late <= deadline;
       ++late)
    deadline = *late + kTimeToNotice;
  return deadline;
}

bool Promises::was_unlisted(const std::string& name, Time since) const {
  const auto found = unlisted_.find(name);
  return found != unlisted_.end() && found->second + kTimeToTakeConfig >= since;
}

void Promises::check_start(const Job& job) {
  if (lost_jobs_.contains(job.id) || w_.slurm.is_on_site(job)) return;
  const Vm& first = w_.vm_of(job.id);
  const auto sources = w_.terms_of(job).sources;
  for (const auto& node : job.nodes) {
    const Vm& vm = w_.cloud.vms.at(w_.slurm.cluster.nodes.at(node).address);
    if (vm.released) fail("only ours", "job {} starts on a released machine", job.label);
    // An outage can come between the broker's check and the start.
    const auto margin = find_partition(w_.config, job.partition)->pool->margin;
    const bool delayed =
        had_outage(vm.slurmd_started, w_.now) && w_.now - vm.slurmd_started > margin / 2;
    if (vm.seen.ends && job.start + job.limit > *vm.seen.ends && !delayed)
      fail("no job outlives its lease", "job {} on {}", job.label, vm.seen.name);
    if (vm.source != first.source || vm.zone != first.zone)
      fail("all or nothing", "job {} is split over sources or zones", job.label);
    if (!contains(sources, vm.source))
      fail("spending is bounded", "job {} did not ask for {}", job.label, vm.source);
  }
}

// job_submit takes a new file at once, and quotes by it.
void Promises::check_config() {
  const Config& file = w_.broker.file();
  if (!w_.broker.is_up() || w_.broker.config().billing.issuer == file.billing.issuer ||
      had_outage(w_.now - w_.stride, w_.now))
    agreed_ = w_.now;
  if (w_.now > agreed_ + 2 * kTimeToTakeConfig) fail("one config", "the broker keeps an old one");
  if (file.billing.issuer == "1") return;
  for (const auto& pool : w_.config.pools) {
    for (const auto mode : modes_of(pool)) {
      const auto name = partition_name(pool, mode);
      if (!find_partition(file, name) || !find_partition(w_.broker.config(), name))
        unlisted_[name] = w_.now;
    }
    for (const auto& source : pool.sources) {
      if (find_source(file, source.name) == nullptr) unlisted_[source.name] = w_.now;
    }
  }
}

void Promises::check_outboxes() {
  for (const auto& [address, vm] : w_.cloud.vms) {
    if (vm.up() && vm.unsent_since && !is_excused(vm) && w_.now > noticed_by(*vm.unsent_since))
      fail("every record is taken", "{} cannot send its meter's", vm.seen.name);
  }
}

void Promises::check_world() {
  if (!w_.keeps_record) return;
  if (w_.broker.clock_error != 0s) wrong_clock_.insert(w_.now);
  if (w_.broker.disk_full) full_disk_.insert(w_.now);
  check_config();
  check_outboxes();
  if (w_.has_long_jobs) {
    w_.slices.check_world();
    w_.deadlines.check_world();
  }
  if (w_.has_choices) w_.choices.check_world();
  const Cluster& cluster = w_.slurm.cluster;
  for (const auto& [id, job] : cluster.jobs) {
    if (job.state == kRunning && started_.insert(job.run()).second) check_start(job);
  }
  for (const auto& [name, node] : cluster.nodes) {
    const auto since = w_.now - node.resume_timeout - w_.stride;
    const auto* vm = node.timed_out ? w_.vm_serving(name) : nullptr;
    const bool was_silent = vm != nullptr && vm->boot == Boot::kSlurmdSilent && restarted_ >= since;
    if (!node.timed_out) {
      timed_out_.erase(name);
    } else if (timed_out_.insert(name).second && !was_silent && !had_outage(since, w_.now) &&
               !was_unlisted(name.substr(0, name.rfind('-')), since)) {
      fail("a waiting job keeps its place", "{} timed out with the broker up", name);
    }
  }
  for (const auto& [key, request] : w_.cloud.requests) {
    if (!committed_.contains(key) && !excused_.contains(key))
      fail("no leak", "order {} is in the cloud and not in the ledger", key.value);
  }
}

void Promises::note_commit(const State& state, bool whole) {
  const auto& orders = state.fleet.orders();
  const auto note = [&](const OrderKey& key) {
    committed_.erase(key);
    if (orders.contains(key) && orders.at(key).state != Order::State::kGone) committed_.insert(key);
  };
  if (!w_.keeps_record) return;
  for (const auto& [key, change] : orders.changes()) note(key);
  if (!whole) return;
  agreed_ = w_.now;
  committed_.clear();
  for (const auto& [key, order] : orders) note(key);
}

// What has truly been spent, and the least that this order can add, must fit.
void Promises::check_budgets(const Order& order) {
  const Config& config = w_.broker.config();
  const auto* job = job_for(w_.slurm.cluster, order.purpose);
  if (job == nullptr || ledger_lost_ || !lost_jobs_.empty() || !wrong_clock_.empty()) return;
  const Pool& pool = *find_pool(w_.config, order.pool);
  const Source& source = *find_source(pool, order.source);
  if (const auto limit = config.budget.per_account) {
    // The order of a job that may get a shorter limit, or is not alone, says the least.
    const Tag& tag = w_.asked(job->id).tag;
    const auto* choice = find_choice(tag, pool.name);
    const auto gpus = choice != nullptr              ? choice->size.gpus
                      : tag.mode == Mode::kExclusive ? pool.gpus * order.count
                                                     : job->gpus;
    const auto time = std::min(job->limit, order.needed - lease_needed(pool, 0s));
    const auto next = cost_of(true_rate(w_.config, pool, source, *job), gpus, time);
    if (least_charged(w_, job->account) + next > *limit)
      fail("spending is bounded", "job {} gets an order past its account's budget", job->label);
  }
  if (config.budget.site && !source.traits.prepaid &&
      least_paid(w_) + cost_of(source.price, order.count, order.needed) > *config.budget.site)
    fail("spending is bounded", "job {} gets an order past the site's budget", job->label);
}

void Promises::check_new_order(const State& state, const Order& order) {
  const auto purpose = describe(order.purpose);
  int live = 0;
  std::map<Purpose, int> coming;
  for (const auto& [key, other] : state.fleet.orders()) {
    if (!other.open() || other.stray() || other.pool != order.pool) continue;
    coming[other.purpose] = other.count;
    if (other.purpose != order.purpose) continue;
    ++live;
    if (key != order.key && other.source == order.source && other.zone == order.zone)
      fail("never twice", "{} has two orders at {}", purpose, order.source);
  }
  if (live > 2) fail("never twice", "{} has {} orders", purpose, live);
  int held = 0;
  for (const auto& [any, count] : coming) held += count;
  for (const auto& [id, machine] : state.fleet.machines()) {
    if (machine.claim == order.purpose) fail("never twice", "{} orders what it has", purpose);
    const Order& its = state.fleet.order_of(machine);
    if (machine.usable() && its.delivered() && its.pool == order.pool) ++held;
  }
  const Config& config = w_.broker.config();
  if (find_source(config, order.source)->standing != Source::Standing::kListed)
    fail("one config", "{} has left it, and gets an order", order.source);
  if (pause_of(state.paused, order.pool) != nullptr && state.paused.changes().empty())
    fail("spending is bounded", "{} is paused, and gets an order", order.pool);
  // A second order only stands in for the first, which had room.
  if (live > 1) return;
  if (held > find_pool(config, order.pool)->max_machines)
    fail("spending is bounded", "pool {} would hold {} machines", order.pool, held);
  check_budgets(order);
}

void Promises::check_withdrawal(const State& state, const Order& order) {
  const auto* job = job_for(w_.slurm.cluster, order.purpose);
  const auto run = ordered_for_.find(order.key);
  if (w_.has_choices) w_.choices.check_withdrawal(state, order);
  // Any other order has been refused, or been replaced by a better one.
  if (!order.orphaned || order.purpose.kind == Purpose::Kind::kBid || job == nullptr ||
      job->state != kWaiting || run == ordered_for_.end() || job->run() != run->second ||
      lost_jobs_.contains(job->id))
    return;
  // A machine that a lost ledger no longer lists has joined after all.
  if (is_excused(*job) && w_.slurm.cluster.nodes.at(job->nodes.front()).up()) return;
  if (!is_stopped(state, *job) && !was_unlisted(job->partition, order.created) &&
      !was_unlisted(order.source, order.created))
    fail("a waiting job keeps its place", "job {} lost its order", job->label);
}

void Promises::check_reasons(const State& state, const Reading& seen) {
  for (const auto& [id, job] : seen.cluster().jobs) {
    if (job.state != kWaiting || !find_partition(w_.broker.config(), job.partition)) continue;
    const bool is_joining =
        std::ranges::any_of(job.nodes,
                            [&](const std::string& node) {
                              return state.fleet.serving(node) != nullptr ||
                                     (seen.node(node) != nullptr && seen.node(node)->up()) ||
                                     !state.fleet.claimed_by(node_purpose(node)).empty();
                            }) ||
        !state.fleet.claimed_by(job_purpose(id)).empty();
    int& silent = silent_seconds_[job.run()];
    silent = is_joining || is_stopped(state, job) || wait_of(state, job) ? 0 : silent + 1;
    if (silent > kMostSilentSeconds) fail("always a reason", "job {} has none", job.label);
  }
}

void Promises::check_spares(const State& state) {
  for (const auto& [id, machine] : state.fleet.machines()) {
    const bool unwanted = machine.usable() && machine.node.empty() && !machine.claim &&
                          !machine.earmark && state.fleet.order_of(machine).delivered();
    Seconds& time = unwanted_for_[id];
    time = unwanted ? time + std::min<Seconds>(w_.now - last_pass_, 10s) : 0s;
    if (time > kLongestUnwanted) fail("no leak", "nothing uses {}", id.name);
  }
}

void Promises::check_pass(const State& state, const Reading* seen) {
  if (!w_.keeps_record) return;
  // A pass that came just before a new config is not judged by that.
  const auto& version = w_.broker.config().billing.issuer;
  const bool same_config = std::exchange(version_, version) == version;
  for (const auto& [key, change] : state.fleet.orders().changes()) {
    const auto* order = state.fleet.orders().find(key);
    if (order == nullptr) continue;
    const auto [known, is_new] = orders_.try_emplace(key, order->state);
    if (is_new && same_config && order->open() && !order->stray()) check_new_order(state, *order);
    const auto* job = seen != nullptr ? job_for(seen->cluster(), order->purpose) : nullptr;
    if (job != nullptr && job->state == kWaiting && order->open() && !order->orphaned)
      ordered_for_[key] = job->run();
    if (known->second < Order::State::kGranted && order->state == Order::State::kReleasing)
      check_withdrawal(state, *order);
    known->second = order->state;
  }
  // The broker decides nothing while it cannot read Slurm, or doubts the list of jobs.
  if (seen == nullptr || w_.now == last_pass_) return;
  check_reasons(state, *seen);
  check_spares(state);
  last_pass_ = w_.now;
}

void Promises::check_node_action(const SetNodeState& action) {
  using enum SetNodeState::To;
  const Node& node = w_.slurm.cluster.nodes.at(action.node);
  if (action.to == kResume && node.down && !node.timed_out && !node.unblocking)
    fail("only ours", "it resumes {}, which an admin took out", action.node);
  if (action.to == kUndrain && node.drain == Node::Drain::kAdmin)
    fail("only ours", "it lifts an admin's drain of {}", action.node);
  const auto* vm = w_.vm_serving(action.node);
  if ((action.to != kPowerDownForce && action.to != kDown) || vm == nullptr || !vm->up()) return;
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (runs_on(job, action.node) && !lost_jobs_.contains(id))
      fail("Slurm comes first", "it forces {} down under job {}", action.node, job.label);
  }
}

void Promises::check_action(const SlurmAction& action) {
  if (!w_.keeps_record) return;
  if (w_.has_long_jobs) {
    w_.slices.check_action(action);
    w_.deadlines.check_action(action);
  }
  if (w_.has_choices) w_.choices.check_action(action);
  const auto check_reservation = [&](const std::string& name) {
    if (!name.starts_with("capacity_" + w_.config.install_id + "_"))
      fail("only ours", "it changes the reservation {}", name);
  };
  const auto check_cancel = [&](const CancelJob& cancel) {
    // With the ledger lost, nothing shows that a machine is joining as a --max-wait runs out.
    const Job& job = w_.job(cancel.job);
    const bool came_late =
        is_excused(job) && w_.asked(job.id).tag.max_wait && w_.now < job.start + 5s;
    const bool may_be_cancelled =
        w_.idlers.contains(job.id) || lost_jobs_.contains(job.id) || came_late;
    if (w_.is(cancel.job, kRunning) && !may_be_cancelled)
      fail("Slurm comes first", "it cancels running job {}", cancel.name);
  };
  const auto check_requeue = [&](const RequeueJob& requeue) {
    const bool has_slices = w_.asked(requeue.job).tag.resumable.has_value();
    if (w_.job(requeue.job).allocated() &&
        ++requeues_[requeue.job] > kMostRequeues * (has_slices ? 3 : 1))
      fail("a waiting job keeps its place", "it requeues job {} over and over", requeue.name);
  };
  std::visit(Overloaded{[&](const PutReservation& one) { check_reservation(one.reservation.name); },
                        [&](const DeleteReservation& one) { check_reservation(one.name); },
                        [&](const SetNodeState& one) { check_node_action(one); }, check_cancel,
                        check_requeue, [](const auto&) {}},
             action);
}

void Promises::check_delete(const Vm& vm) {
  if (!w_.keeps_record) return;
  for (const auto& [id, job] : w_.slurm.cluster.jobs) {
    if (runs_on(job, vm.node) && w_.vm_serving(vm.node) == &vm && !lost_jobs_.contains(id))
      fail("only ours", "{} is released under job {}", vm.seen.name, job.label);
  }
}

// Each life of a machine has one stint that follows no other. A gap or an overlap makes a second.
void Promises::check_books(const State& committed) {
  std::map<std::string, std::map<Time, int>> edges;
  for (const auto& stint : w_.stints) {
    if (stint.use == Use::kUnusedReservation) continue;
    if (*stint.to < stint.from) fail("the books balance", "{} ends early", stint.machine);
    ++edges[stint.machine][stint.from];
    --edges[stint.machine][*stint.to];
  }
  for (const auto& [id, machine] : committed.fleet.machines()) {
    if (!machine.stint.to) ++edges[id.name][machine.stint.from];
  }
  std::map<std::string, int> lives;
  for (const auto& [address, vm] : w_.cloud.vms) {
    ++lives[vm.seen.name];
    if (is_excused(vm)) edges.erase(vm.seen.name);
  }
  for (const auto& [name, counts] : edges) {
    int starts = 0;
    for (const auto& [time, count] : counts) starts += std::max(count, 0);
    if (starts > lives[name]) fail("the books balance", "{} has a gap or an overlap", name);
  }
}

}  // namespace capacity::model
