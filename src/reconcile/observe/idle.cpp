#include <algorithm>

#include "capacity/text.h"
#include "reconcile/admit/holds.h"
#include "reconcile/pass.h"

// Warns those who hold idle GPUs, reclaims the GPUs if the site asks for that, and takes a machine
// with a broken one out of service.
namespace capacity::reconciling {
namespace {

// The GPUs of a run that have been idle for idle_warn or longer.
struct Idleness {
  int gpus = 0;
  Time since;                // the last of them fell idle
  Time until = Time::max();  // all of them were seen idle up to here
  std::string node;          // one that has some
};

Idleness idleness_of(const Pass& pass, const Run& run) {
  const auto& wanted = pass.config.usage.idle_warn;
  // A node that has gone quiet may be working again.
  const Time fresh = pass.now - 2 * pass.config.node.sample_interval - 1min;
  Idleness idle;
  for (const auto& [name, node] : run.usage.nodes) {
    for (const auto& [gpu, since] : node.idle_since) {
      if (!wanted || node.sampled < fresh || node.sampled - since < *wanted) continue;
      idle = {idle.gpus + 1, std::max(idle.since, since), std::min(idle.until, node.sampled), name};
    }
  }
  return idle;
}

// It is not the job's doing if its GPU is broken.
bool may_reclaim(const Pass& pass, const Run& run, const Idleness& idle) {
  const auto& rules = pass.config.usage;
  return rules.idle_cancel && idle.gpus >= run.gpus && run.record.verdict == Verdict::kNone &&
         !contains(rules.exempt_accounts, run.account);
}

void warn_of_idleness(Pass& pass, Run& run, const Idleness& idle, std::optional<Time> cancel_at) {
  auto text = fmt::format("job {} has left {} of its {} idle for {}", run.label, idle.gpus,
                          counted(run.gpus, "GPU"), format_duration(idle.until - idle.since));
  if (const auto cost = hourly_share(pass.config, run, idle.gpus)) {
    text += fmt::format(", which costs {} {} an hour",
                        run.account.empty() ? run.user : "account " + run.account,
                        format_money(*cost, pass.config.currency));
  }
  text += cancel_at ? fmt::format("; unless it uses one, it will be cancelled at {}",
                                  format_time(*cancel_at))
                    : "; nobody else can use them while it runs";
  // Two notices for one run never share a time, which is how a node tells them apart.
  const Time time =
      run.usage.warning ? std::max(pass.now, run.usage.warning->notice.time + 1s) : pass.now;
  pass.plan.events.push_back({pass.now, Event::Kind::kAlert, "idle-gpus", "job " + run.label,
                              fmt::format("user {}: {}", run.user, text)});
  run.usage.warning = {.notice = {idle.node, run.record.key.job, run.restarts, time, text},
                       .cancel_at = cancel_at};
}

// Returns whether the run's time is up.
bool tend_warning(Pass& pass, Run& run, const Job& job) {
  const auto& rules = pass.config.usage;
  const auto idle = idleness_of(pass, run);
  auto& warning = run.usage.warning;
  if (job.slurm_state == "SUSPENDED") {
    for (auto& [name, node] : run.usage.nodes) node.idle_since.clear();
  }
  if (idle.gpus == 0 || job.slurm_state == "SUSPENDED") {
    warning.reset();
    return false;
  }
  const bool reclaim = may_reclaim(pass, run, idle);
  // The GPUs may have worked and fallen idle again while we were not looking.
  if (warning && warning->cancel_at && (!reclaim || idle.since > warning->since)) {
    warning->cancel_at.reset();
  }
  const auto earliest = [&] {
    return std::max(idle.since + rules.idle_cancel.value_or(0s), pass.now + rules.idle_grace);
  };
  if (!warning || (reclaim && !warning->cancel_at)) {
    warn_of_idleness(pass, run, idle, reclaim ? std::optional(earliest()) : std::nullopt);
  }
  warning->gpus = idle.gpus;
  warning->since = idle.since;
  if (!warning->cancel_at) return false;
  // The grace period runs only once the job has been told.
  if (!warning->told) warning->cancel_at = earliest();
  return idle.until >= std::max(*warning->cancel_at, idle.since + rules.idle_cancel.value_or(0s));
}

void raise_gpu_faults(Pass& pass, Run& run) {
  for (auto& [name, node] : run.usage.nodes) {
    if (node.fault.empty() || std::exchange(node.fault_raised, true)) continue;
    pass.alert("gpu-fault", "node " + name,
               fmt::format("{}; job {} is not charged", node.fault, run.label));
    for (auto& [id, machine] : pass.state.machines) {
      const bool had_it = machine.node == name
                              ? machine.since <= run.ended.value_or(pass.now)
                              : machine.earmark && machine.earmark->after == run.record.key &&
                                    machine.nodes_served.contains(name);
      if (!had_it || !machine.usable()) continue;
      machine.retiring = true;
      machine.reason = node.fault;
      if (machine.state == Machine::State::kSpare) release(pass, machine, node.fault);
    }
  }
}

}  // namespace

std::optional<Money> hourly_share(const Config& config, const Run& run, int gpus) {
  if (run.per_hour == Money{} || run.gpus == 0) return std::nullopt;
  // A user-exclusive job pays for its whole machine.
  const auto* pool = find_pool(config, run.record.pool);
  const bool locks = pool != nullptr && run.record.mode == Mode::kUserExclusive;
  return Money{run.per_hour.micros * gpus / std::max(locks ? pool->gpus : 0, run.gpus)};
}

void watch_usage(Pass& pass) {
  std::vector<std::pair<const Job*, const Run*>> due;
  std::set<JobId> working;  // heterogeneous jobs, whose components can only be ended together
  const auto watch = [&](Run& run, const Job* job) {
    raise_gpu_faults(pass, run);
    if (run.ended) run.usage.warning.reset();
    if (run.ended || job == nullptr || run.gpus == 0) return;
    if (tend_warning(pass, run, *job)) {
      due.emplace_back(job, &run);
    } else if (job->heterogeneous) {
      working.insert(job->family);
    }
  };
  for (auto* run : pass.earlier_runs) watch(*run, nullptr);
  for (const auto& listed : pass.listed) {
    if (listed.run != nullptr) watch(*listed.run, listed.job);
  }
  for (const auto& [job, run] : due) {
    if (working.contains(job->family)) continue;
    cancel(pass, *job,
           fmt::format("it left its {} idle from {} on, also after a warning",
                       counted(run->gpus, "GPU"), format_time(run->usage.warning->since)));
  }
}

}  // namespace capacity::reconciling
