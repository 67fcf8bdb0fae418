#include "replay/replay.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "replay/replayed_cloud.h"
#include "replay/slurm_model.h"

namespace capacity::model {
namespace {

// Slurm's scheduler looks no further down its queue than this either.
constexpr int kQueueDepth = 100;
// Jobs that wait for the site's nodes must all be in the queue, for their time to burst to come.
constexpr int kSiteQueueDepth = 5000;
// With no job running or starting for this long, those that wait never will start.
constexpr Seconds kStalled = 365 * kDay;
// With nothing going wrong, a sweep has little to do but forget what has ended.
constexpr Seconds kSweepGap = 1h;

using Pools = std::vector<const Pool*>;

Config config_of(const Config& site, const Pools& pools) {
  Config config{.install_id = site.install_id, .slurm = site.slurm, .clouds = site.clouds};
  for (const auto* pool : pools) config.pools.push_back(*pool);
  config.slurm.resume_timeout = kLongestDuration;
  return config;
}

// Pools that no job ties together share nothing but budgets, so each gets a world of its own.
std::vector<Pools> worlds_of(const Pools& pools, const Workload& workload) {
  const auto chooses = [](const PlacedJob& job) { return !job.tag.choices.empty(); };
  if (!workload.site.empty() || std::ranges::any_of(workload.jobs, chooses)) return {pools};
  std::vector<Pools> worlds;
  for (const auto* pool : pools) worlds.push_back({pool});
  return worlds;
}

bool holds_machines_unasked(const Pool& pool) {
  const auto stays = [](const std::optional<WarmSet>& set) {
    return set && (set->min_machines > 0 || !set->idle);
  };
  return stays(pool.semi_static) || stays(pool.user_exclusive) || !pool.windows.empty();
}

struct Replayed {
  Outcome outcome;
  std::vector<Refusal> refusals;
};

class World {
 public:
  World(const Config& site, const Pools& pools, const std::vector<SiteNodes>& own,
        const Assumptions& assumed, const ReplayOptions& options, std::atomic<std::size_t>& ended)
      : config_(config_of(site, pools)),
        options_(options),
        ended_(ended),
        cloud_(assumed, pools.empty() ? 0 : pools.front() - site.pools.data(), config_),
        holds_unasked_(std::ranges::any_of(config_.pools, holds_machines_unasked)),
        queue_depth_(own.empty() ? kQueueDepth * static_cast<int>(pools.size()) : kSiteQueueDepth) {
    for (const auto& nodes : own) slurm_.add_site_nodes(kSitePartition, nodes);
  }

  // Machines that a pool holds with no job are paid for over the whole `period`.
  Result<Replayed> run(std::vector<const PlacedJob*> jobs, billing::Interval period) {
    jobs_ = std::move(jobs);
    inputs_ = {.up_since = period.from - 1h, .key_prefix = "k", .slurm = &reading_};
    paced_ = std::ranges::any_of(
        jobs_, [](const PlacedJob* job) { return job->past->deadline || job->past->resumable; });
    Cluster nothing;
    if (holds_unasked_) reading_.apply(catch_up(nothing, slurm_.cluster), inputs_.touched);
    now_ = last_progress_ = period.from;
    while (true) {
      step_slurm();
      const auto due = pass();
      const bool done = submitted_ == jobs_.size() && live_.empty();
      if (done && (holds_unasked_ ? now_ >= period.to : holds_nothing())) break;
      if (now_ > last_progress_ + kStalled && !done) {
        const PlacedJob& stuck = *live_.begin()->second;
        return fail("{} never starts job {}",
                    stuck.on_site ? "the site" : "pool " + stuck.pool->name,
                    one_line(stuck.past->label, 40));
      }
      auto next = std::min({due, next_submission(), slurm_.next_change(now_), next_in_broker(),
                            cloud_.next_change(state_.fleet, now_), now_ + options_.longest_step});
      if (now_ < period.to) next = std::min(next, period.to);
      // Time alone can change what such a job needs, which only a sweep is sure to notice.
      if (paced_ && next > now_) next_sweep_ = now_;
      now_ = std::max(next, now_ + 1s);
    }
    for (const auto& [id, machine] : state_.fleet.machines()) {
      if (!machine.stint.to) pay_for(machine.stint, now_);
    }
    return Replayed{std::move(outcome_), std::move(refusals_)};
  }

 private:
  void pay_for(const Stint& stint, Time until) {
    const auto cost = cloud_.cost(stint, until);
    const auto gpu_seconds = stint.gpus * (until - stint.from).count();
    outcome_.cost += cost;
    outcome_.paid_gpu_seconds += gpu_seconds;
    outcome_.paid_by_use[stint.use] += gpu_seconds;
    outcome_.by_source[stint.source].cost += cost;
    outcome_.by_source[stint.source].gpu_seconds += gpu_seconds;
    if (until <= stint.from || find_source(config_, stint.source)->traits.prepaid) return;
    const bool as_listed = cost == cost_of(stint.price, 1, until - stint.from);
    const auto price =
        as_listed ? stint.price : Money{cost.micros * 3600 / (until - stint.from).count()};
    outcome_.rentals[stint.pool].push_back({stint.from, until, price});
  }

  void submit(const PlacedJob& job) {
    const PastJob& past = *job.past;
    const auto uid = uids_.try_emplace(past.user, static_cast<std::uint32_t>(uids_.size())).first;
    const bool open_to_all =
        job.pool == nullptr || job.pool->allow_accounts.empty() || !past.account.empty();
    const auto size = job.on_site.value_or(SiteAsk{job.machines, job.share});
    const auto id =
        slurm_.submit({.tag = job.tag,
                       .nodes = size.nodes,
                       .gpus = static_cast<int>(size.each.gpus),
                       .limit = job.limit,
                       .runs_for = past.runs_for,
                       .fails = past.failed,
                       .uid = {uid->second},
                       .account = open_to_all ? past.account : job.pool->allow_accounts[0],
                       .cpus = size.each.cpus,
                       .memory_mb = size.each.memory_mb,
                       .deadline = past.deadline,
                       .site_gpu = size.gpu},
                      now_);
    live_[id] = &job;
    queued_.insert(id);
  }

  bool holds_nothing() const {
    return std::ranges::all_of(state_.fleet.orders(), [](const auto& entry) {
      return entry.second.state == Order::State::kGone;
    });
  }

  bool can_submit() const {
    return submitted_ < jobs_.size() && std::ssize(queued_) < queue_depth_;
  }

  void follow(JobId id, const std::optional<Job>& job) {
    const PastJob& past = *live_.at(id)->past;
    if (job && job->state == Job::State::kPending) return;
    queued_.erase(id);
    // A resumable job that has ended can be requeued for as long as Slurm lists it.
    if (!job || (job->state == Job::State::kEnded && !past.resumable))
      return retire(id, "it could not have started in time for its deadline");
    if (job->state != Job::State::kRunning || job->start != now_) return;
    if (slurm_.script(id).runs().size() == 1) outcome_.waits.push_back(now_ - past.submit);
    if (slurm_.is_on_site(*job)) on_site_.emplace(id, slurm_.script(id).runs().size() - 1);
    last_progress_ = std::max(last_progress_, now_ + past.runs_for);
  }

  void count_work(JobId id, std::int64_t gpus) {
    const Script& script = slurm_.script(id);
    Seconds at_home{};
    const auto [first, last] = on_site_.equal_range(id);
    for (auto run = first; run != last; ++run) at_home += script.runs().at(run->second).kept;
    outcome_.site_jobs += first != last ? 1 : 0;
    outcome_.site_gpu_seconds += gpus * at_home.count();
    outcome_.used_gpu_seconds += gpus * (script.work_done() - at_home).count();
    on_site_.erase(first, last);
  }

  void retire(JobId id, std::string if_not_run) {
    const PastJob& past = *live_.extract(id).mapped()->past;
    const Script& script = slurm_.script(id);
    queued_.erase(id);
    ++ended_;
    if (script.runs().empty()) refusals_.push_back({&past, std::move(if_not_run)});
    count_work(id, past.gpus);
    for (const auto& run : script.runs()) outcome_.lost_gpu_seconds += past.gpus * run.lost.count();
    if (past.resumable) {
      ++outcome_.resumable;
      outcome_.slices += std::ssize(script.runs());
    }
    if (!past.deadline) return;
    ++outcome_.with_deadline;
    if (const auto finished = script.finished(); !finished) {
      outcome_.late.push_back({past.label});
    } else if (*finished > *past.deadline) {
      outcome_.late.push_back({past.label, *finished - *past.deadline});
    }
  }

  void step_slurm() {
    while (can_submit() && jobs_[submitted_]->past->submit <= now_) submit(*jobs_[submitted_++]);
    slurm_.tick(now_);
    auto changes = slurm_.take_changes();
    for (const auto& [id, job] : changes.jobs) {
      if (live_.contains(id)) follow(id, job);
    }
    // A job with no tag is none of the broker's business, and would only slow it down.
    std::erase_if(changes.jobs, [](const auto& entry) {
      return entry.second && entry.second->admin_comment.empty();
    });
    if (live_.empty()) last_progress_ = now_;
    // A sweep looks at every node, so those that are off are listed only if the broker may want
    // one.
    for (auto& [name, node] : changes.nodes) {
      if (node->power == Node::Power::kOff && !holds_unasked_) node.reset();
    }
    reading_.apply(std::move(changes), inputs_.touched);
  }

  // Nobody is there to release a job that the broker holds.
  void refuse(JobId id) {
    if (!live_.contains(id)) return;
    auto reason = "held: " + state_.jobs.memory.at(id).hold->reason;
    slurm_.cancel(id, now_);
    if (!slurm_.script(id).runs().empty()) refusals_.push_back({live_.at(id)->past, reason});
    retire(id, std::move(reason));
  }

  // Returns when the pass wants its next turn.
  Time pass() {
    inputs_.now = now_;
    inputs_.reports.clear();
    inputs_.check_ins.clear();
    inputs_.windows.clear();
    for (const auto& pool : config_.pools) {
      inputs_.touched.pools.insert(pool.name);
      for (const auto& window : pool.windows)
        inputs_.windows.push_back(options_.occurrence(pool, window, now_));
    }
    for (const auto* machine : cloud_.preempt(state_.fleet, inputs_)) {
      ++outcome_.by_source[machine->stint.source].preemptions;
      if (machine->serves()) slurm_.kill_scripts_on(machine->node, now_);
    }
    cloud_.report(state_.fleet, inputs_);
    // The broker looks at its clouds, and renews waits, in the passes that are skipped here.
    for (auto& [name, observed] : state_.sourcing.observed) observed = now_;
    for (auto& [name, renewed] : state_.nodes.renewed) renewed = now_;

    inputs_.sweep = now_ >= next_sweep_;
    const auto plan = reconcile(config_, state_, inputs_);
    inputs_.touched = {};
    next_sweep_ = std::min(plan.swept ? now_ + kSweepGap : next_sweep_, plan.sweep_due);
    for (const auto& stint : plan.closed_stints) pay_for(stint, *stint.to);
    bool changed = plan.watch_closely;
    for (const auto& action : plan.actions) {
      slurm_.perform(action, now_);
      const auto* update = std::get_if<UpdateJob>(&action);
      if (update != nullptr && update->change == UpdateJob::Change::kHold) refuse(update->job);
      changed = changed || !std::holds_alternative<SetNote>(action);
    }
    for (const auto& [id, change] : state_.fleet.machines().changes()) {
      const Machine& machine = state_.fleet.machines().get(id);
      if (machine.serves() && !machine.registered)
        slurm_.register_node(machine.node, machine.since);
    }
    cloud_.take_orders(state_.fleet);
    state_.settle();
    return changed ? now_ : std::min(plan.due, next_sweep_);
  }

  Time next_submission() const {
    return can_submit() ? jobs_[submitted_]->past->submit : Time::max();
  }

  bool any_queued_for_pools() const {
    return !queued_.empty() && std::ranges::any_of(reading_.pending(), [](const auto& group) {
      return group.first != kSitePartition;
    });
  }

  Time next_in_broker() const {
    Time next = Time::max();
    const auto wake_at = [&](Time time) { next = time > now_ ? std::min(next, time) : next; };
    const Fleet& fleet = state_.fleet;
    for (const auto* machine : fleet.earmarked("")) wake_at(machine->earmark->until);
    for (const auto& pool : config_.pools) {
      for (const auto* machine : fleet.off_duty(pool.name)) {
        // A spare may be waiting for a node name.
        if (machine->state == Machine::State::kSpare && !machine->earmark && any_queued_for_pools())
          wake_at(now_ + 5s);
      }
      for (const auto* order : fleet.open_orders(pool.name))
        wake_at(order->created + find_source(pool, order->source)->wait.value_or(0s));
    }
    for (const auto& [name, health] : state_.sourcing.sources) {
      wake_at(health.paused_until);
      for (const auto& [zone, rest] : health.rests) wake_at(rest.until);
    }
    for (const auto& window : inputs_.windows) {
      for (const auto time : {window.from - window.lead, window.from, window.to}) wake_at(time);
    }
    return next;
  }

  const Config config_;
  const ReplayOptions& options_;
  std::atomic<std::size_t>& ended_;
  Outcome outcome_;
  ReplayedCloud cloud_;
  const bool holds_unasked_;
  const int queue_depth_;
  SlurmModel slurm_{config_};
  Reading reading_;
  State state_;
  Inputs inputs_;
  Time now_;
  Time next_sweep_;
  Time last_progress_;
  bool paced_ = false;  // Some job has a deadline or is resumable.

  std::vector<const PlacedJob*> jobs_;
  std::size_t submitted_ = 0;
  std::map<JobId, const PlacedJob*> live_;     // Those that have been submitted and have not ended.
  std::set<JobId> queued_;                     // Of those, the ones with no nodes yet.
  std::multimap<JobId, std::size_t> on_site_;  // Which of their runs were on the site's nodes.
  std::map<std::string, std::uint32_t> uids_;
  std::vector<Refusal> refusals_;
};

}  // namespace

Result<Outcome> replay(const Config& config, Workload& workload, const Assumptions& assumed,
                       const ReplayOptions& options) {
  Outcome outcome;
  if (workload.jobs.empty()) return outcome;
  const billing::Interval period{workload.jobs.front().past->submit,
                                 workload.jobs.back().past->submit};
  std::atomic<std::size_t> ended = 0;
  Pools pools;
  for (const auto& pool : config.pools) {
    if (pool.gpus == 0 || pool.sources.empty()) continue;
    if (assumed.boot > pool.boot_allowance) {
      return fail("a boot of {} would fail in pool {}; lower --boot, or raise its boot_allowance",
                  format_duration(assumed.boot), pool.name);
    }
    if (auto known = check_zones(assumed.spot, pool); !known) return tl::unexpected(known.error());
    pools.push_back(&pool);
  }
  const auto worlds = worlds_of(pools, workload);
  std::vector<std::future<Result<Replayed>>> replays;
  for (const auto& world : worlds) {
    std::vector<const PlacedJob*> jobs;
    for (const auto& job : workload.jobs) {
      if (job.on_site || contains(world, job.pool)) jobs.push_back(&job);
    }
    replays.push_back(std::async(std::launch::async, [&, jobs = std::move(jobs)]() mutable {
      return World(config, world, workload.site, assumed, options, ended)
          .run(std::move(jobs), period);
    }));
  }
  std::set<const PastJob*> held;
  for (auto& pending : replays) {
    while (options.progress && pending.wait_for(200ms) != std::future_status::ready)
      options.progress(ended);
    const auto replayed = pending.get();
    if (!replayed) return tl::unexpected(replayed.error());
    outcome.add(replayed->outcome);
    for (const auto& refusal : replayed->refusals) {
      held.insert(refusal.past);
      workload.refusals.push_back(refusal);
    }
  }
  std::erase_if(workload.jobs, [&](const PlacedJob& job) { return held.contains(job.past); });
  return outcome;
}

}  // namespace capacity::model
