#include "replay/replay.h"

#include <algorithm>
#include <set>

#include "capacity/pool.h"
#include "replay/slurm_model.h"
#include "replay/steady_cloud.h"

namespace capacity::model {
namespace {

// Slurm's scheduler looks no further down its queue than this either.
constexpr int kQueueDepth = 100;
// With no job running or starting for this long, those that wait never will start.
constexpr Seconds kStalled = 365 * kDay;

// Pools share nothing but budgets, so each is replayed in a world of its own.
Config config_of(const Config& site, const Pool& pool) {
  Config config{.install_id = site.install_id, .slurm = site.slurm, .pools = {pool}};
  config.slurm.resume_timeout = kLongestDuration;
  return config;
}

bool holds_machines_unasked(const Pool& pool) {
  const auto stays = [](const std::optional<WarmSet>& set) {
    return set && (set->min_machines > 0 || !set->idle);
  };
  return stays(pool.semi_static) || stays(pool.user_exclusive) || !pool.windows.empty();
}

class PoolReplay {
 public:
  PoolReplay(const Config& site, const Pool& pool, const Assumptions& assumed,
             const ReplayOptions& options, Outcome& outcome)
      : config_(config_of(site, pool)),
        pool_(config_.pools.front()),
        options_(options),
        outcome_(outcome),
        cloud_(assumed, static_cast<std::uint64_t>(&pool - site.pools.data())) {}

  // Machines that the pool holds with no job are paid for over the whole `period`.
  Result<std::vector<Refusal>> run(std::vector<const PlacedJob*> jobs, billing::Interval period) {
    jobs_ = std::move(jobs);
    inputs_ = {.up_since = period.from - 1h, .key_prefix = "k", .cluster = &slurm_.cluster};
    now_ = last_progress_ = period.from;
    while (true) {
      step_slurm();
      const auto due = pass();
      const bool done = submitted_ == jobs_.size() && live_.empty();
      if (done && (holds_machines_unasked(pool_) ? now_ >= period.to : state_.orders.empty()))
        break;
      if (now_ > last_progress_ + kStalled && !done) {
        return fail("pool {} never starts job {}", pool_.name, live_.begin()->second->past->label);
      }
      auto next = std::min({due, next_in_slurm(), next_in_broker(),
                            cloud_.next_change(state_, now_), now_ + options_.longest_step});
      if (now_ < period.to) next = std::min(next, period.to);
      now_ = std::max(next, now_ + 1s);
    }
    for (const auto& [id, machine] : state_.machines) {
      if (!machine.stint.to) pay_for(machine.stint, now_);
    }
    return std::move(refusals_);
  }

 private:
  void pay_for(const Stint& stint, Time until) {
    outcome_.pay(pool_, stint.price, until - stint.from);
    outcome_.paid_by_use[stint.use] += pool_.gpus * (until - stint.from).count();
  }

  void submit(const PlacedJob& job) {
    const PastJob& past = *job.past;
    const auto uid = uids_.try_emplace(past.user, static_cast<std::uint32_t>(uids_.size())).first;
    const bool open_to_all = pool_.allow_accounts.empty() || !past.account.empty();
    const auto id = slurm_.submit({.tag = job.tag,
                                   .nodes = job.machines,
                                   .gpus = static_cast<int>(job.share.gpus),
                                   .limit = job.limit,
                                   .runs_for = past.runs_for,
                                   .fails = past.failed,
                                   .uid = {uid->second},
                                   .account = open_to_all ? past.account : pool_.allow_accounts[0],
                                   .cpus = job.share.cpus,
                                   .memory_mb = job.share.memory_mb},
                                  now_);
    live_[id] = &job;
    queued_.insert(id);
  }

  // Every pass looks at every node, so those that are off are listed only while a job may take one.
  void list_names_for(const PlacedJob& job) {
    auto& off = unlisted_[job.tag.mode];
    for (int i = 0; i < job.machines && !off.empty(); ++i) {
      slurm_.cluster.nodes.insert(off.extract(off.begin()));
    }
  }

  void unlist_names() {
    if (holds_machines_unasked(pool_)) return;
    auto& nodes = slurm_.cluster.nodes;
    for (auto it = nodes.begin(); it != nodes.end();) {
      const auto node = it++;
      if (node->second.power != Node::Power::kOff) continue;
      unlisted_[partition_of_node(config_, node->first)->mode].insert(nodes.extract(node));
    }
  }

  bool can_submit() const { return submitted_ < jobs_.size() && queued_.size() < kQueueDepth; }

  void step_slurm() {
    while (can_submit() && jobs_[submitted_]->past->submit <= now_) submit(*jobs_[submitted_++]);
    for (const auto id : queued_) list_names_for(*live_.at(id));
    slurm_.tick(now_);
    unlist_names();
    for (const auto& [id, job] : slurm_.cluster.jobs) {
      if (job.state == Job::State::kRunning) last_progress_ = now_;
      if (job.state == Job::State::kRunning && job.start != now_) continue;
      if (job.state != Job::State::kPending) queued_.erase(id);
      if (job.state == Job::State::kRunning) outcome_.run(*live_.at(id)->past, now_);
      if (job.state == Job::State::kEnded) live_.erase(id);
    }
    if (live_.empty()) last_progress_ = now_;
  }

  // Nobody is there to release a job that the broker holds.
  void refuse(JobId id) {
    const auto job = live_.extract(id);
    if (job.empty()) return;
    queued_.erase(id);
    refusals_.push_back({job.mapped()->past, "held: " + state_.jobs.at(id).hold->reason});
    slurm_.cancel(id, now_);
  }

  // Returns when the pass wants its next turn.
  Time pass() {
    inputs_.now = now_;
    inputs_.reports.clear();
    inputs_.check_ins.clear();
    inputs_.windows.clear();
    for (const auto& window : pool_.windows) {
      inputs_.windows.push_back(options_.occurrence(pool_, window, now_));
    }
    cloud_.report(state_, inputs_);
    // The broker renews waits in the passes that are skipped here.
    for (auto& [name, renewed] : state_.renewed) renewed = now_;

    auto plan = reconcile(config_, std::move(state_), inputs_);
    state_ = std::move(plan.state);
    for (const auto& stint : plan.closed_stints) pay_for(stint, *stint.to);
    bool changed = plan.watch_closely;
    for (const auto& action : plan.actions) {
      slurm_.perform(action, now_);
      if (action.kind == SlurmAction::Kind::kHold) refuse(action.job);
      changed = changed || action.kind != SlurmAction::Kind::kSetComment;
    }
    for (const auto& [id, machine] : state_.machines) {
      if (machine.state != Machine::State::kServing || machine.registered) continue;
      slurm_.register_node(machine.node, machine.since);
    }
    return changed ? now_ : plan.due;
  }

  Time next_in_slurm() const {
    Time next = can_submit() ? jobs_[submitted_]->past->submit : Time::max();
    const auto& nodes = slurm_.cluster.nodes;
    for (const auto& [name, node] : nodes) {
      if (node.power == Node::Power::kWaking || (node.closing && !node.busy) ||
          (node.power == Node::Power::kPoweringDown && !queued_.empty())) {
        return now_;
      }
    }
    for (const auto& [id, job] : slurm_.cluster.jobs) {
      if (job.state == Job::State::kRunning) {
        next = std::min(next, job.start + live_.at(id)->past->runs_for);
      } else if (job.state == Job::State::kWaiting &&
                 nodes.at(job.nodes.front()).power == Node::Power::kUp) {
        return now_;
      }
    }
    return next;
  }

  Time next_in_broker() const {
    Time next = Time::max();
    const auto wake_at = [&](Time time) { next = time > now_ ? std::min(next, time) : next; };
    for (const auto& [id, machine] : state_.machines) {
      if (machine.earmark) wake_at(machine.earmark->until);
      const bool spare = machine.state == Machine::State::kSpare && !machine.earmark;
      if (spare && !queued_.empty()) wake_at(now_ + 5s);  // it may be waiting for a node name
    }
    for (const auto& [key, order] : state_.orders) {
      if (!order.open()) continue;
      wake_at(order.created + find_source(pool_, order.source)->wait.value_or(0s));
    }
    for (const auto& window : inputs_.windows) {
      for (const auto time : {window.from - window.lead, window.from, window.to}) wake_at(time);
    }
    return next;
  }

  const Config config_;
  const Pool& pool_;
  const ReplayOptions& options_;
  Outcome& outcome_;
  SteadyCloud cloud_;
  SlurmModel slurm_{config_};
  State state_;
  Inputs inputs_;
  Time now_;
  Time last_progress_;

  std::vector<const PlacedJob*> jobs_;
  std::size_t submitted_ = 0;
  std::map<JobId, const PlacedJob*> live_;  // submitted, and not ended
  std::set<JobId> queued_;                  // of those, the ones with no nodes yet
  std::map<std::string, std::uint32_t> uids_;
  std::map<Mode, std::map<std::string, Node>> unlisted_;
  std::vector<Refusal> refusals_;
};

}  // namespace

Result<Outcome> replay(const Config& config, Workload& workload, const Assumptions& assumed,
                       const ReplayOptions& options) {
  Outcome outcome;
  if (workload.jobs.empty()) return outcome;
  const billing::Interval period{workload.jobs.front().past->submit,
                                 workload.jobs.back().past->submit};
  std::set<const PastJob*> held;
  for (const auto& pool : config.pools) {
    if (pool.gpus == 0 || pool.sources.empty()) continue;
    if (assumed.boot > pool.boot_allowance) {
      return fail("a boot of {} would fail in pool {}; lower --boot, or raise its boot_allowance",
                  format_duration(assumed.boot), pool.name);
    }
    std::vector<const PlacedJob*> jobs;
    for (const auto& job : workload.jobs) {
      if (job.pool == &pool) jobs.push_back(&job);
    }
    const auto refusals =
        PoolReplay(config, pool, assumed, options, outcome).run(std::move(jobs), period);
    if (!refusals) return tl::unexpected(refusals.error());
    for (const auto& refusal : *refusals) {
      held.insert(refusal.past);
      workload.refusals.push_back(refusal);
    }
  }
  std::erase_if(workload.jobs, [&](const PlacedJob& job) { return held.contains(job.past); });
  return outcome;
}

}  // namespace capacity::model
