#include "replay/slurm_model.h"

#include <algorithm>
#include <utility>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::model {

using Power = Node::Power;

namespace {

constexpr Seconds kMinJobAge = 5min;
constexpr Seconds kTimeLimitRound = 30s;

// The last moment at which Slurm would still allocate a pending job.
Time last_chance(const Job& job) {
  if (!job.deadline) return Time::max() - 1s;
  return *job.deadline - (job.least_time > 0s ? job.least_time : job.limit);
}

template <class Key, class Value>
Delta<Key, Value> delta_of(const std::map<Key, Value>& all, std::set<Key>& keys) {
  Delta<Key, Value> delta;
  for (const auto& key : std::exchange(keys, {})) {
    const auto found = all.find(key);
    delta.emplace_back(key, found == all.end() ? std::nullopt : std::optional(found->second));
  }
  return delta;
}

}  // namespace

SlurmModel::SlurmModel(const Config& config) : config_(&config) {
  for (const auto& pool : config.pools) {
    for (const auto mode : modes_of(pool)) {
      for (int number = 1; number <= node_count(pool, mode); ++number) {
        cluster.nodes[node_name(pool, mode, number)].resume_timeout = config.slurm.resume_timeout;
      }
    }
  }
}

JobId SlurmModel::submit(const Submission& submission, Time now) {
  const JobId id{++last_id_.value};
  const bool component = submission.family != JobId{};
  submissions_[id] = submission;
  const auto& resumable = submission.tag.resumable;
  scripts_.insert_or_assign(
      id, Script(submission.runs_for, resumable ? std::optional(resumable->at_risk) : std::nullopt,
                 submission.habits));
  index(
      edit(id) = {.id = id,
                  .family = component ? submission.family : id,
                  .label = std::to_string(id.value),
                  .heterogeneous = component && !submission.in_array,
                  .in_array = submission.in_array,
                  .submit = now,
                  .uid = submission.uid,
                  .user = fmt::format("user{}", submission.uid.value),
                  .account = submission.account,
                  .partition = listed_[id] = first_partitions(submission),
                  .requeueable = submission.requeueable,
                  .priority = 1'000'000 - id.value,
                  .limit = submission.limit,
                  .least_time = submission.least_time,
                  .deadline = resumable ? std::nullopt : submission.deadline,
                  .node_count = submission.nodes,
                  .gpus = submission.gpus * submission.nodes,
                  .cpus = submission.cpus * submission.nodes,
                  .memory_mb = submission.memory_mb * submission.nodes,
                  .tres = fmt::format("node={},gres/gpu={}", submission.nodes,
                                      submission.gpus * submission.nodes),
                  .admin_comment = submission.tag.pool.empty() ? "" : format_tag(submission.tag)});
  return id;
}

std::string SlurmModel::first_partitions(const Submission& submission) const {
  const Tag& tag = submission.tag;
  if (tag.burst || tag.pool.empty()) return tag.site;
  const auto& site = submission.other_partition.empty() ? tag.site : submission.other_partition;
  return (site.empty() ? "" : site + ",") +
         partition_name(*find_pool(*config_, tag.pool), tag.mode);
}

SlurmModel::Fit SlurmModel::fit_in(JobId id, const Pool* pool) const {
  const Submission& asked = submissions_.at(id);
  const auto* choice = pool == nullptr ? nullptr : find_choice(asked.tag, pool->name);
  if (choice == nullptr)
    return {pool, asked.tag.mode, asked.nodes, {asked.gpus, asked.cpus, asked.memory_mb}};
  const auto [machines, gpus, cpus, memory_mb] = choice->size;
  return {pool, choice->mode, machines, {gpus / machines, cpus / machines, memory_mb / machines}};
}

void SlurmModel::resize(Job& job, const Fit& fit) {
  if (submissions_.at(job.id).tag.choices.empty()) return;
  job.node_count = fit.nodes;
  job.gpus = static_cast<int>(fit.each.gpus) * fit.nodes;
  job.cpus = fit.each.cpus * fit.nodes;
  job.memory_mb = fit.each.memory_mb * fit.nodes;
  job.tres = fmt::format("node={},gres/gpu={}", job.node_count, job.gpus);
}

// What a pending job would take in each of the pools that it lists.
std::vector<SlurmModel::Fit> SlurmModel::fits_of(const Job& job) const {
  const Tag& tag = submissions_.at(job.id).tag;
  if (tag.pool.empty() || site_.contains(job.partition)) return {};
  if (tag.choices.empty()) return {fit_in(job.id, find_pool(*config_, tag.pool))};
  std::vector<Fit> fits;
  for (const auto name : split(job.partition, ',')) {
    const auto partition = find_partition(*config_, name);
    if (!partition) continue;
    fits.push_back(fit_in(job.id, partition->pool));
    fits.back().mode = partition->mode;
  }
  return fits;
}

void SlurmModel::relocate(const Relocate& action) {
  if (cluster.jobs.at(action.job).state != Job::State::kPending) return;
  Job& job = edit(action.job);
  job.partition = listed_[job.id] = action.partitions;
  replans_ = true;
  const auto fits = fits_of(job);
  resize(job, fits.empty() ? fit_in(job.id, nullptr) : fits.front());
}

Job& SlurmModel::edit(JobId id) {
  changed_.jobs.insert(id);
  return cluster.jobs[id];
}

Node& SlurmModel::edit(const std::string& name) {
  changed_.nodes.insert(name);
  changing_.insert(name);
  on_.insert(name);
  return cluster.nodes.at(name);
}

void SlurmModel::index(const Job& job) {
  switch (job.state) {
    case Job::State::kPending: pending_.insert(job.id); break;
    case Job::State::kWaiting: waiting_.insert(job.id); break;
    case Job::State::kRunning:
      scripts_.at(job.id).start(job.restarts, job.start);
      set_alarm(job);
      break;
    case Job::State::kEnded: purges_.emplace(job.end + kMinJobAge, job.id); break;
  }
  if (!job.allocated()) return;
  if (is_on_site(job)) return take_site_nodes(job);
  for (const auto& name : job.nodes) {
    jobs_on_[name].insert(job.id);
    edit(name).busy = true;
  }
}

void SlurmModel::unindex(const Job& job, Time now) {
  pending_.erase(job.id);
  if (expected_.erase(job.id) > 0) replans_ = true;
  waiting_.erase(job.id);
  clear_alarm(job.id);
  if (!job.allocated()) return;
  if (is_on_site(job)) return give_back_site_nodes(job);
  for (const auto& name : job.nodes) {
    jobs_on_[name].erase(job.id);
    edit(name).busy = !jobs_on_[name].empty();
    edit(name).last_busy = now;
  }
}

void SlurmModel::reindex() {
  jobs_on_ = {};
  pending_ = waiting_ = {};
  alarms_ = purges_ = {};
  alarm_of_ = {};
  for (auto& [name, partition] : site_) partition.give_back_all();
  expected_.clear();
  replans_ = true;
  for (auto& [name, node] : cluster.nodes) {
    if (node.power != Power::kOff) edit(name);
    node.busy = false;
  }
  for (const auto& [id, job] : cluster.jobs) index(job);
}

ClusterChanges SlurmModel::take_changes() {
  return {delta_of(cluster.reservations, changed_reservations_),
          delta_of(cluster.nodes, changed_.nodes), delta_of(cluster.jobs, changed_.jobs)};
}

void SlurmModel::end(Job& job, const std::string& state, Time now) {
  scripts_.at(job.id).stop(now);
  if (job.allocated()) on_change(job, state);
  unindex(job, now);
  job.state = Job::State::kEnded;
  job.slurm_state = state;
  job.end = now;
  job.runnable = false;
  index(job);
}

// A heterogeneous job's components are allocated, requeued and cancelled together.
std::vector<JobId> SlurmModel::components_of(JobId id) const {
  const Job& job = cluster.jobs.at(id);
  if (!job.heterogeneous) return {id};
  std::vector<JobId> ids;
  for (auto it = cluster.jobs.lower_bound(job.family);
       it != cluster.jobs.end() && it->second.family == job.family; ++it) {
    if (it->second.state != Job::State::kEnded) ids.push_back(it->first);
  }
  return ids;
}

void SlurmModel::cancel(JobId id, Time now) {
  if (!cluster.jobs.contains(id) || cluster.jobs.at(id).state == Job::State::kEnded) return;
  for (const auto component : components_of(id)) end(edit(component), "CANCELLED", now);
}

void SlurmModel::requeue(JobId id, Time now, const std::string& state) {
  if (!cluster.jobs.at(id).allocated() || !cluster.jobs.at(id).requeueable) return;
  for (const auto component : components_of(id)) {
    Job& job = edit(component);
    scripts_.at(component).stop(now);
    on_change(job, component == id ? state : "REQUEUED");
    return_to_queue(job, now);
  }
}

void SlurmModel::return_to_queue(Job& job, Time now) {
  unindex(job, now);
  job.state = Job::State::kPending;
  job.slurm_state.clear();
  job.nodes.clear();
  job.resized.reset();
  job.submit = std::max(now, job.submit + 1s);
  job.begin = now + 2min;
  job.end = {};
  ++job.restarts;
  job.partition = listed_.at(job.id);
  replans_ = true;
  index(job);
}

void SlurmModel::requeue_ended(JobId id, Time now) {
  const auto found = cluster.jobs.find(id);
  if (found == cluster.jobs.end() || !found->second.requeueable) return;
  if (found->second.state != Job::State::kEnded) return requeue(id, now);
  epilogs_.erase(id);
  purges_.erase({found->second.end + kMinJobAge, id});
  return_to_queue(edit(id), now);
}

// Slurm looks at time limits in rounds, and signals in the last round that is early enough.
std::optional<Time> SlurmModel::warning_due(const Job& job) const {
  const auto& signal = submissions_.at(job.id).tag.signal;
  const Script& script = scripts_.at(job.id);
  if (!signal || !script.leaves_at() || script.has_heard(HeardSignal::From::kSlurm))
    return std::nullopt;
  const auto latest = job.start + job.limit - signal->ahead - 1s;
  return latest - latest.time_since_epoch() % kTimeLimitRound;
}

void SlurmModel::set_alarm(const Job& job) {
  clear_alarm(job.id);
  const auto at = std::min({job.start + job.limit, warning_due(job).value_or(Time::max()),
                            scripts_.at(job.id).leaves_at().value_or(Time::max())});
  alarms_.emplace(at, job.id);
  alarm_of_[job.id] = at;
}

void SlurmModel::clear_alarm(JobId id) {
  if (const auto old = alarm_of_.extract(id); !old.empty()) alarms_.erase({old.mapped(), id});
}

void SlurmModel::ring(JobId id, Time now) {
  using enum Habits::OnSignal;
  const Job& job = cluster.jobs.at(id);
  const Script& script = scripts_.at(id);
  const auto leaves = script.leaves_at().value_or(Time::max());
  const auto limit = job.start + job.limit;
  if (warning_due(job).value_or(Time::max()) <= std::min(now, leaves - 1s))
    return signal(id, HeardSignal::From::kSlurm, now);
  if (now < std::min(leaves, limit)) return set_alarm(job);
  if (limit < leaves) return finish(id, "TIMEOUT", now);
  const auto how = script.leaves_how();
  if (how == kRequeue && job.requeueable) return requeue(id, now);
  const bool fails = how == kGoOn ? submissions_.at(id).fails : how != kExit;
  finish(id, fails ? "FAILED" : "COMPLETED", now);
}

// The broker can see the job as ended before the epilog has requeued it.
void SlurmModel::finish(JobId id, const std::string& state, Time now) {
  Job& job = edit(id);
  if (epilog_requeues && submissions_.at(id).tag.resumable && scripts_.at(id).leaves_at()) {
    const auto tag = find_tag(job.admin_comment);
    if (tag && has_more_slices(*tag, job.restarts, job.limit, now - job.start)) epilogs_.insert(id);
  }
  end(job, state, now);
}

void SlurmModel::signal(JobId id, HeardSignal::From from, Time now) {
  const Job& job = cluster.jobs.at(id);
  if (job.state != Job::State::kRunning || !submissions_.at(id).tag.signal) return;
  scripts_.at(id).hear({from, now});
  set_alarm(job);
}

void SlurmModel::signal_once(const SignalJob& action, Time now) {
  const Job& job = cluster.jobs.at(action.job);
  const auto found = find_tag(job.admin_comment);
  if (job.state != Job::State::kRunning || job.restarts != action.tag.signalled ||
      (found && found->signalled == job.restarts))
    return;
  signal(job.id, HeardSignal::From::kBroker, now);
  auto tag = found.value_or(action.tag);
  tag.signalled = job.restarts;
  edit(job.id).admin_comment = with_tag(job.admin_comment, tag);
}

void SlurmModel::set_work_left(const SetWorkLeft& action) {
  const Job& job = cluster.jobs.at(action.job);
  if (job.state == Job::State::kEnded) return;
  auto tag = find_tag(job.admin_comment).value_or(action.tag);
  tag.left = action.tag.left;
  edit(job.id).admin_comment = with_tag(job.admin_comment, tag);
}

void SlurmModel::set_limit(Job& job, Seconds limit) {
  if (job.state == Job::State::kEnded) return;
  job.limit = limit;
  if (job.state != Job::State::kRunning) return;
  job.end = job.start + limit;
  set_alarm(job);
  if (!is_on_site(job)) return;
  give_back_site_nodes(job);
  take_site_nodes(job);
}

void SlurmModel::kill_scripts_on(const std::string& name, Time now) {
  for (const auto id : jobs_on_[name]) {
    if (cluster.jobs.at(id).state != Job::State::kRunning) continue;
    scripts_.at(id).die(now);
    set_alarm(cluster.jobs.at(id));
  }
}

void SlurmModel::shrink(JobId id, Time now) {
  Job& job = edit(id);
  if (job.state != Job::State::kRunning || job.nodes.size() < 2) return;
  on_change(job, "RESIZING");
  unindex(job, now);
  job.gpus -= job.gpus / static_cast<int>(job.nodes.size());
  job.nodes.pop_back();
  job.node_count = submissions_.at(id).nodes = static_cast<int>(job.nodes.size());
  job.resized = now;
  index(job);
  on_change(job, "RUNNING");
}

void SlurmModel::fail_jobs_on(const std::string& name, Time now) {
  kill_scripts_on(name, now);
  for (const auto id : std::set(jobs_on_[name])) {
    if (cluster.jobs.at(id).requeueable) {
      requeue(id, now, "NODE_FAIL");
    } else {
      end(edit(id), "NODE_FAIL", now);
    }
  }
}

bool SlurmModel::accepts(const std::string& name, const Node& node, const Job& job, const Fit& fit,
                         Time now) const {
  if (node.down || node.drain != Node::Drain::kNone || node.power == Power::kPoweringDown)
    return false;
  // Slurm does not look at the flag when a job leaves a node that is still powering up.
  if ((node.closing && node.up()) || (node.busy && fit.mode == Mode::kExclusive)) return false;
  if (node.busy) {
    auto [gpus, cpus, memory_mb] = fit.each;
    for (const auto id : jobs_on_.at(name)) {
      if (fit.mode == Mode::kUserExclusive && submissions_.at(id).uid != job.uid) return false;
      const Share other = fit_in(id, fit.pool).each;
      gpus += other.gpus;
      cpus += other.cpus;
      memory_mb += other.memory_mb;
    }
    const Pool& pool = *fit.pool;
    if (gpus > pool.gpus || cpus > pool.cpus || memory_mb > usable_memory_mb(pool)) return false;
  }
  return std::ranges::none_of(cluster.reservations, [&](const auto& entry) {
    const Reservation& reservation = entry.second;
    return now + job.limit > reservation.start && contains(reservation.nodes, name) &&
           !contains(reservation.accounts, job.account);
  });
}

// Slurm prefers the nodes of the job's magnetic reservation, then those that are up, and then those
// that are on their way up.
std::vector<std::string> SlurmModel::nodes_for(const Job& job, const Fit& fit, Time now) const {
  const auto prefix = partition_name(*fit.pool, fit.mode);
  std::vector<std::string> magnetic;
  for (const auto& [label, reservation] : cluster.reservations) {
    if (contains(reservation.accounts, job.account))
      magnetic.insert(magnetic.end(), reservation.nodes.begin(), reservation.nodes.end());
  }
  std::vector<std::pair<std::tuple<bool, bool, bool>, std::string>> ranked;
  const auto consider = [&](const std::string& name, const Node& node) {
    if (!accepts(name, node, job, fit, now)) return false;
    ranked.push_back({{!contains(magnetic, name), !node.up(), node.power == Power::kOff}, name});
    return true;
  };
  int up = 0;
  for (auto it = on_.lower_bound(prefix); it != on_.end() && it->starts_with(prefix); ++it) {
    const Node& node = cluster.nodes.at(*it);
    if (node.power != Power::kOff && consider(*it, node) && node.up() && ++up == fit.nodes &&
        magnetic.empty())
      break;
  }
  for (auto it = cluster.nodes.lower_bound(prefix);
       it != cluster.nodes.end() && it->first.starts_with(prefix); ++it) {
    if (magnetic.empty() && std::ssize(ranked) >= fit.nodes) break;
    if (it->second.power == Power::kOff) consider(it->first, it->second);
  }
  std::vector<std::string> names;
  if (std::ssize(ranked) < fit.nodes) return names;
  std::ranges::sort(ranked);
  for (int i = 0; i < fit.nodes; ++i) names.push_back(ranked[i].second);
  return names;
}

void SlurmModel::schedule(JobId id, Time now) {
  const Job& job = cluster.jobs.at(id);
  if (job.state != Job::State::kPending) return;
  if (now > last_chance(job)) return end(edit(id), "DEADLINE", now);
  const auto components = components_of(id);
  const bool runnable = now >= job.begin && std::ranges::none_of(components, [&](JobId one) {
                          return cluster.jobs.at(one).held;
                        });
  if (job.runnable != runnable) edit(id).runnable = runnable;
  if (!runnable) return;
  const auto on_site = find_site_slot(job, now);
  if (on_site && on_site->slot.start == now) return start_on_site(id, *on_site, now);
  schedule_in_pools(job, components, now);
  if (on_site && job.state == Job::State::kPending) plan_on_site(job, *on_site, now);
}

void SlurmModel::schedule_in_pools(const Job& job, const std::vector<JobId>& components, Time now) {
  if (site_.contains(job.partition)) return;
  const auto shape = std::tie(job.partition, job.account, job.uid, job.node_count, job.gpus,
                              job.cpus, job.memory_mb, job.limit);
  if (crowded_out_.contains(shape)) return;
  const auto find_room = [&](JobId id) -> std::pair<Fit, std::vector<std::string>> {
    for (const auto& fit : fits_of(cluster.jobs.at(id))) {
      if (auto names = nodes_for(cluster.jobs.at(id), fit, now); !names.empty())
        return {fit, std::move(names)};
    }
    return {};
  };
  if (job.heterogeneous &&
      std::ranges::any_of(components, [&](JobId one) { return find_room(one).second.empty(); }))
    return;
  for (const auto one : components) {
    auto [fit, names] = find_room(one);
    if (names.empty()) return void(crowded_out_.insert(shape));
    resize(edit(one), fit);
    allocate(one, partition_name(*fit.pool, fit.mode), std::move(names), now);
  }
}

void SlurmModel::allocate(JobId id, std::string partition, std::vector<std::string> names,
                          Time now) {
  Job& job = edit(id);
  unindex(job, now);
  job.nodes = std::move(names);
  job.partition = std::move(partition);
  const bool on_site = site_.contains(job.partition);
  job.state =
      on_site || (!gate_is_open && is_ready(job)) ? Job::State::kRunning : Job::State::kWaiting;
  job.runnable = false;
  job.start = now;
  if (job.deadline)
    job.limit =
        std::min<Seconds>(job.limit, std::chrono::floor<std::chrono::minutes>(*job.deadline - now));
  if (job.state == Job::State::kRunning) job.end = now + job.limit;
  for (const auto& name : job.nodes) {
    if (!on_site && cluster.nodes.at(name).power == Power::kOff) edit(name).power = Power::kWaking;
  }
  index(job);
}

bool SlurmModel::is_ready(const Job& job) const {
  return std::ranges::all_of(job.nodes,
                             [&](const std::string& name) { return cluster.nodes.at(name).up(); });
}

void SlurmModel::save_power(const std::string& name, Time now) {
  const Node& node = cluster.nodes.at(name);
  if (node.power == Power::kWaking) {
    edit(name).power = Power::kPoweringUp;
    timers_[name] = now;
  } else if (node.power == Power::kPoweringUp && now > timers_[name] + node.resume_timeout) {
    fail_jobs_on(name, now);
    Node& failed = edit(name);
    failed.power = Power::kOff;
    failed.drain = Node::Drain::kNone;
    failed.closing = false;
    failed.down = failed.timed_out = true;
  } else if (node.up() && node.closing && !node.busy) {
    set_state({name, SetNodeState::To::kPowerDownForce}, now);
  } else if (node.power == Power::kPoweringDown &&
             now >= timers_[name] + config_->slurm.suspend_timeout) {
    edit(name).power = Power::kOff;
  }
}

void SlurmModel::tick(Time now) {
  for (; !purges_.empty() && now > purges_.begin()->first; purges_.erase(purges_.begin())) {
    changed_.jobs.insert(purges_.begin()->second);
    cluster.jobs.erase(purges_.begin()->second);
  }
  for (const auto id : std::exchange(epilogs_, {})) requeue_ended(id, now);
  while (!alarms_.empty() && now >= alarms_.begin()->first) ring(alarms_.begin()->second, now);
  for (const auto id : std::vector(waiting_.begin(), waiting_.end())) {
    if (!is_ready(cluster.jobs.at(id)) || (gate_is_open && !gate_is_open(cluster.jobs.at(id))))
      continue;
    Job& job = edit(id);
    unindex(job, now);
    job.state = Job::State::kRunning;
    job.start = now;
    job.end = now + job.limit;
    index(job);
    on_change(job, "RUNNING");
  }
  for (auto name = changing_.begin(); name != changing_.end();) {
    save_power(*name, now);
    const auto power = cluster.nodes.at(*name).power;
    if (power == Power::kOff) on_.erase(*name);
    name = power == Power::kOff || power == Power::kUp ? changing_.erase(name) : std::next(name);
  }
  std::vector<const Job*> pending;
  pending.reserve(pending_.size());
  for (const auto id : pending_) pending.push_back(&cluster.jobs.at(id));
  std::ranges::stable_sort(pending, std::greater{}, &Job::priority);
  crowded_out_.clear();
  begin_backfill();
  for (const auto* job : pending) schedule(job->id, now);
  show_expected_starts(now);
}

Time SlurmModel::next_change(Time now) const {
  for (const auto& name : changing_) {
    const Node& node = cluster.nodes.at(name);
    if (node.power == Power::kWaking || (node.closing && !node.busy) ||
        (node.power == Power::kPoweringDown && !pending_.empty()))
      return now;
  }
  for (const auto id : waiting_) {
    if (cluster.nodes.at(cluster.jobs.at(id).nodes.front()).up()) return now;
  }
  if (!epilogs_.empty()) return now;
  Time next = alarms_.empty() ? Time::max() : alarms_.begin()->first;
  if (replans_ && !expected_.empty()) return now;
  next = std::min(next, next_backfill(now));
  for (const auto id : pending_) {
    const Job& job = cluster.jobs.at(id);
    next = std::min({next, last_chance(job) + 1s, job.begin > now ? job.begin : next});
  }
  return next;
}

void SlurmModel::register_node(const std::string& name, Time started) {
  if (cluster.nodes.at(name).power == Power::kPoweringUp && started >= timers_[name])
    edit(name).power = Power::kUp;
}

void SlurmModel::set_state(const SetNodeState& action, Time now) {
  using enum SetNodeState::To;
  Node& node = edit(action.node);
  switch (action.to) {
    case kPowerUp:
      if (node.power == Power::kOff || node.power == Power::kPoweringUp)
        node.power = Power::kWaking;
      break;
    case kClosed:
    case kPowerDownAsap:
      if (node.power == Power::kPoweringDown) break;
      if (node.power == Power::kOff) node.power = Power::kUp;
      node.closing = true;
      if (action.to == kPowerDownAsap) node.drain = Node::Drain::kAsap;
      break;
    case kPowerDownForce:
      if (node.power == Power::kPoweringDown) break;
      fail_jobs_on(action.node, now);
      node.power = Power::kPoweringDown;
      node.drain = Node::Drain::kNone;
      node.closing = node.down = node.timed_out = false;
      timers_[action.node] = now;
      break;
    case kIdle:
    case kUndrain:
      if (node.busy && action.to == kIdle) break;
      node.drain = Node::Drain::kNone;
      node.reason.clear();
      break;
    case kDown:
      fail_jobs_on(action.node, now);
      node.down = node.unblocking = true;
      break;
    case kResume:
      node.down = node.timed_out = node.unblocking = false;
      node.drain = Node::Drain::kNone;
      node.reason.clear();
      break;
    case kDrain:
      if (!node.up()) fail_jobs_on(action.node, now);
      node.drain = action.reason == kSeenIdle ? Node::Drain::kIdle : Node::Drain::kAdmin;
      node.reason = action.reason;
      break;
  }
}

void SlurmModel::update_job(const UpdateJob& action, Time now) {
  using enum UpdateJob::Change;
  Job& job = edit(action.job);
  replans_ = replans_ || job.state == Job::State::kPending;
  switch (action.change) {
    case kHold: job.held = true; break;
    case kRelease: job.held = false; break;
    case kStartNow: job.begin = now; break;
    case kLimitInMinutes: set_limit(job, std::chrono::minutes(action.number)); break;
    case kPriority: job.priority = action.number; break;
    case kAllowRequeue: job.requeueable = true; break;
  }
}

void SlurmModel::perform(const SlurmAction& action, Time now) {
  if (job_of(action) != JobId{} && !cluster.jobs.contains(job_of(action))) return;
  std::visit(Overloaded{[&](const SetAddress& one) { edit(one.node).address = one.address; },
                        [&](const SetNodeState& one) { set_state(one, now); },
                        [&](const SetNote& one) {
                          edit(one.job).admin_comment =
                              with_note(cluster.jobs.at(one.job).admin_comment, one.note);
                        },
                        [&](const UpdateJob& one) { update_job(one, now); },
                        [&](const SetWorkLeft& one) { set_work_left(one); },
                        [&](const SignalJob& one) { signal_once(one, now); },
                        [&](const SetTag& one) {
                          edit(one.job).admin_comment =
                              with_tag(cluster.jobs.at(one.job).admin_comment, one.tag);
                        },
                        [&](const Relocate& one) { relocate(one); },
                        [&](const RequeueJob& one) {
                          one.has_ended ? requeue_ended(one.job, now) : requeue(one.job, now);
                        },
                        [&](const CancelJob& one) { cancel(one.job, now); },
                        [&](const PutReservation& one) {
                          changed_reservations_.insert(one.reservation.name);
                          cluster.reservations[one.reservation.name] = one.reservation;
                        },
                        [&](const DeleteReservation& one) {
                          changed_reservations_.insert(one.name);
                          cluster.reservations.erase(one.name);
                        }},
             action);
}

}  // namespace capacity::model
