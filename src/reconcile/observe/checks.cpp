#include "reconcile/observe/checks.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::reconciling {
namespace {

// The machine times its own check, and needs a moment to hear of it and to answer.
constexpr Seconds kTimeToAnswer = 1min;
// A check gives way this long before it would cost a job its lease or its deadline.
constexpr Seconds kTimeToGiveWay = 30s;

// A run that has yet to end counts only with `even_open`, as when it has handed this node back.
void ask_if_used(const View& view, const Runs& runs, Fleet& fleet, const Machine& machine,
                 bool even_open) {
  if (machine.health.said.timeout == 0s || machine.retiring || machine.health.bars_jobs()) return;
  Time last_job;
  for (const auto* run : runs.on_node(machine.node)) {
    if (!run->started || (!run->ended && !even_open)) continue;
    // A short job can start and end in the second in which its machine joined.
    if (machine.run == key_of(*run) || run->started >= machine.since ||
        run->ended.value_or(view.now) > machine.since)
      last_job = std::max(last_job, run->ended.value_or(view.now));
  }
  if (last_job <= machine.health.covers) return;
  fleet.update(machine, [&](Machine& next) {
    ++next.health.asked;
    next.health.checking = view.now;
    next.health.covers = last_job;
  });
}

// Slurm gives back the time that a job spends at its gate, which moves the job's end.
bool can_wait(const View& view, const Machine& machine, const Job& job) {
  const Time end = view.now + job.limit + kTimeToGiveWay;
  return job.state == Job::State::kWaiting && end <= machine.lease_end &&
         end <= job.deadline.value_or(end);
}

bool is_empty(const View& view, const Runs& runs, const Machine& machine) {
  const auto* node = view.slurm.node(machine.node);
  const auto& jobs = view.slurm.jobs_on(machine.node);
  if (node == nullptr || jobs.empty()) return node != nullptr && !node->busy;
  // A job that the last pass let start may have left its gate since.
  return std::ranges::all_of(jobs, [&](const Job* job) {
    return can_wait(view, machine, *job) && !runs.all().get(job->run()).may_start;
  });
}

}  // namespace

MachineHealth having_heard(MachineHealth health, const HealthReport& report) {
  HealthReport& said = health.said;
  said.timeout = report.timeout;
  said.passed = std::max(said.passed, report.passed);
  if (said.failure.empty()) said.failure = report.failure;
  if (!said.gpu_fault) said.gpu_fault = report.gpu_fault;
  if (said.passed >= health.asked || said.timeout == 0s) health.checking.reset();
  return health;
}

void tend_check(const View& view, const Runs& runs, Fleet& fleet, const Machine& machine) {
  const MachineHealth& health = machine.health;
  if (health.said.timeout == 0s) return;
  if (!health.checking) {
    if (machine.serves() && is_empty(view, runs, machine))
      ask_if_used(view, runs, fleet, machine, false);
    return;
  }
  // With the broker down, a job starts without our word.
  const bool gives_way =
      !std::ranges::all_of(view.slurm.jobs_on(machine.node),
                           [&](const Job* job) { return can_wait(view, machine, *job); });
  const auto longest = health.said.timeout + kTimeToAnswer;
  fleet.update(machine, [&](Machine& next) {
    if (gives_way || !machine.usable()) {
      next.health.checking.reset();
    } else if (view.now > std::max(*health.checking, view.in.up_since) + longest) {
      next.health.said.failure = "was not heard from within " + format_duration(longest);
    }
  });
}

void check_on_leaving(const View& view, const Runs& runs, Fleet& fleet, const Machine& machine) {
  ask_if_used(view, runs, fleet, machine, true);
}

Time start_after_check(const View& view, const Fleet& fleet, const Run& run, const Job& job) {
  if (run.record.nodes.empty()) return job.start;
  const Metered& first = run.record.nodes.front();
  const auto* machine = fleet.serving(first.node);
  if (machine == nullptr || machine->health.asked == 0) return job.start;
  // As the gate opens, Slurm moves the job's end to a whole time limit from then.
  const bool end_tells = job.state == Job::State::kRunning && !job.was_suspended;
  const Time start = end_tells ? job.end - job.limit : first.opened.value_or(job.start);
  return std::max(job.start, std::min(start, end_tells ? view.now : job.end));
}

}  // namespace capacity::reconciling
