#include "reconcile/observe/launches.h"

#include "reconcile/observe/failures.h"
#include "reconcile/observe/runs.h"
#include "reconcile/releases.h"

namespace capacity::reconciling {
namespace {

// Slurm may tell of the failure before the machine has said what caused it.
constexpr Seconds kTimeForLastWords = 5s;
// Slurm blames a node in the same words when a job's end goes wrong, however long the job ran.
constexpr Seconds kLongestLaunch = 5min;

// The run that Slurm says the machine's node could not start, or null.
const Run* run_not_launched(const View& view, const Runs& runs, const Machine& machine) {
  const auto* node = view.slurm.node(machine.node);
  const bool blamed = node != nullptr && is_blamed_for_launch(*node, machine);
  const Run* found = nullptr;
  for (const auto* run : recent_runs(runs, machine.node, view.now)) {
    const auto* job = view.slurm.job(run->record.key.job);
    if (job == nullptr || run->ended.value_or(view.now) < machine.since ||
        run->record.verdict == Verdict::kSiteFault)
      continue;
    const bool failed_early = !job->allocated() && job->slurm_state != "COMPLETED" &&
                              view.now < run->started.value_or(view.now) + kLongestLaunch;
    if (!job->launch_failed && !(blamed && failed_early)) continue;
    if (found == nullptr || run->allocated > found->allocated) found = run;
  }
  return found;
}

void suspect(Fleet& fleet, Effects& out, const Machine& machine, const Run& run) {
  retire(fleet, machine, "it could not start job " + run.label);
  fleet.update(machine, [&](Machine& next) {
    next.failed_launch = FailedLaunch{out.now, run.record.key};
    next.earmark.reset();
  });
  if (!machine.serves()) release(fleet, out, machine, machine.reason);
}

// Slurm holds or ends the job, so it is the source's failures that are counted.
void report_failed_launch(const View& view, const Machine& machine, RunKey key, State& state,
                          Effects& out) {
  state.fleet.update(machine, [](Machine& next) {
    next.failed_launch.reset();
    next.faulty = true;
  });
  const auto* run = state.jobs.runs.all().find(key);
  // Of the machines of one job, the first that is reported stands for all.
  if (run == nullptr || run->record.verdict == Verdict::kSiteFault) return;
  const Order& order = state.fleet.order_of(machine);
  const auto what = describe_failure(machine, "could not start job " + run->label);
  give_verdict(state.jobs, *run, Verdict::kSiteFault, what, view.now);
  add_attempt(state.jobs.runs.edit(*run).attempts, order, "failed to boot: " + what);
  out.log(order.source, order.purpose,
          fmt::format("order {}: failed to boot: {}", order.key.value, what));
  announce_failed_boot(state.sourcing, out, order.source, what);
  if (++state.sourcing.sources.edit(order.source).failed_launches % kMostFailedBoots == 0)
    pause_source(view, state.sourcing, out, order.source, what);
}

}  // namespace

bool is_blamed_for_launch(const Node& node, const Machine& machine) {
  return node.launch_failed && node.taken_out >= machine.since;
}

void watch_launches(const View& view, const Machine& machine, const Runs& runs, Fleet& fleet,
                    Effects& out) {
  if (machine.failed_launch || machine.faulty) return;
  if (const auto* run = run_not_launched(view, runs, machine)) suspect(fleet, out, machine, *run);
}

void await_last_words(const View& view, const Machine& machine, State& state, Effects& out) {
  if (machine.failed_launch && view.now >= machine.failed_launch->noticed + kTimeForLastWords)
    report_failed_launch(view, machine, machine.failed_launch->run, state, out);
}

void take_failed_launch(const View& view, const Machine& machine, JobId job, State& state,
                        Effects& out) {
  if (machine.faulty) return;
  const Run* latest = nullptr;
  for (const auto* run : state.jobs.runs.of_job(job)) {
    for (const auto& on : run->record.nodes) {
      if (machine.nodes_served.contains(on.node)) latest = run;
    }
  }
  if (latest == nullptr) return;
  suspect(state.fleet, out, machine, *latest);
  report_failed_launch(view, machine, latest->record.key, state, out);
}

}  // namespace capacity::reconciling
