#include "capacity/text.h"
#include "reconcile/pass.h"

// A machine that joins and then cannot start a job, as when its prolog fails, has failed to boot.
namespace capacity::reconciling {
namespace {

// Slurm may tell of the failure before the machine has said what caused it.
constexpr Seconds kTimeForLastWords = 5s;
// Slurm blames a node in the same words when a job's end goes wrong, however long the job ran.
constexpr Seconds kLongestLaunch = 5min;

// The run that Slurm says the machine's node could not start. Null if there is none.
Run* run_not_launched(Pass& pass, const Machine& machine) {
  const auto* node = pass.node(machine.node);
  const bool blamed = node != nullptr && node->launch_failed && node->taken_out >= machine.since;
  if (!blamed && !pass.a_launch_failed) return nullptr;
  Run* found = nullptr;
  for (auto* run : pass.recent_runs(machine.node)) {
    const auto* job = pass.job(run->record.key.job);
    if (job == nullptr || run->ended.value_or(pass.now) < machine.since ||
        run->record.verdict == Verdict::kSiteFault)
      continue;
    const bool failed_early = !job->allocated() && job->slurm_state != "COMPLETED" &&
                              pass.now < run->started.value_or(pass.now) + kLongestLaunch;
    if (!job->launch_failed && !(blamed && failed_early)) continue;
    if (found == nullptr || run->allocated > found->allocated) found = run;
  }
  return found;
}

void suspect(Pass& pass, Machine& machine, const Run& run) {
  machine.failed_launch = FailedLaunch{pass.now, run.record.key};
  machine.retiring = true;
  machine.reason = "it could not start job " + run.label;
  machine.earmark.reset();
  if (machine.node.empty()) release(pass, machine, machine.reason);
}

// Slurm holds or ends the job, so it is the source's failures that are counted.
void report_failed_launch(Pass& pass, Machine& machine, RunKey key) {
  machine.failed_launch.reset();
  machine.faulty = true;
  const auto found = pass.state.runs.find(key);
  // Of the machines of one job, the first that is reported stands for all.
  if (found == pass.state.runs.end() || found->second.record.verdict == Verdict::kSiteFault) return;
  Run& run = found->second;
  const Order& order = pass.order_of(machine);
  const auto what = describe_failure(machine, "could not start job " + run.label);
  give_verdict(pass, run, Verdict::kSiteFault, what);
  add_attempt(run.attempts, order, "failed to boot: " + what);
  pass.log(order.source, order.purpose,
           fmt::format("order {}: failed to boot: {}", order.key.value, what));
  announce_failed_boot(pass, order.source, what);
  if (++pass.state.sources[order.source].failed_launches % kMostFailedBoots == 0)
    pause_source(pass, order.source, what);
}

}  // namespace

void watch_launches(Pass& pass, Machine& machine) {
  if (machine.failed_launch || machine.faulty) return;
  if (const auto* run = run_not_launched(pass, machine)) suspect(pass, machine, *run);
}

void await_last_words(Pass& pass, Machine& machine) {
  if (machine.failed_launch && pass.now >= machine.failed_launch->noticed + kTimeForLastWords) {
    report_failed_launch(pass, machine, machine.failed_launch->run);
  }
}

void take_failed_launch(Pass& pass, Machine& machine, JobId job) {
  if (machine.faulty) return;
  const Run* latest = nullptr;
  auto& runs = pass.state.runs;
  for (auto it = runs.lower_bound({job, Time{}}); it != runs.end() && it->first.job == job; ++it) {
    for (const auto& on : it->second.record.nodes) {
      if (machine.nodes_served.contains(on.node)) latest = &it->second;
    }
  }
  if (latest == nullptr) return;
  suspect(pass, machine, *latest);
  report_failed_launch(pass, machine, latest->record.key);
}

}  // namespace capacity::reconciling
