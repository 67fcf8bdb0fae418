#include "reconcile/admit/holds.h"

namespace capacity::reconciling {
namespace {

// A requeue turns an owner's hold into an admin's within this time. A later one is really an
// admin's.
constexpr Seconds kTimeToRequeue = 2min;

// A bare id would take an array's other tasks with it; components can only go together.
std::string name_for_slurm(const Job& job) {
  return job.heterogeneous ? std::to_string(job.family.value) : job.label;
}

}  // namespace

bool can_take_back(const Job& job) { return job.requeueable && !job.cron; }

void take_back(Pass& pass, const Job& job) {
  auto& memory = pass.state.jobs[job.id];
  memory.hurry = true;
  if (pass.now < pass.state.runs.at(job.run()).allocated + pass.in.cluster->requeue_safe_after)
    return;
  pass.act({.kind = SlurmAction::Kind::kRequeue, .job = job.id, .text = name_for_slurm(job)});
}

void hold(Pass& pass, JobId job, Hold terms) {
  auto& memory = pass.state.jobs[job];
  if (memory.hold) return;
  pass.log("", job_purpose(job), "held: " + terms.reason);
  memory.hold = std::move(terms);
}

void enforce_hold(Pass& pass, const Job& job, JobMemory& memory) {
  Hold& ours = *memory.hold;
  const bool pending = job.state == Job::State::kPending;
  if (!job.held && ours.seen) {
    if (ours.offer) memory.quote = ours.offer;
    memory.hold.reset();
    memory.failed_boots = 0;
    return;
  }
  if (!pending && !can_take_back(job)) return cancel(pass, job, ours.reason);
  pass.notes[job.id] = "held: " + ours.reason;
  if (!job.held) {
    pass.act({.kind = SlurmAction::Kind::kHold, .job = job.id});
  } else if (pending) {
    ours.seen = true;
  } else {
    take_back(pass, job);
  }
}

// While a requeued job's gate is still closing, Slurm forgets whose hold it was, and then takes it
// for an admin's.
void keep_hold_the_owners(Pass& pass, const Job& job, JobMemory& memory) {
  if (!job.held) return memory.held_by_owner.reset();
  if (!memory.held_by_owner) memory.held_by_owner = !job.held_by_admin || memory.hold;
  if (!*memory.held_by_owner || job.state != Job::State::kPending) return;
  if (job.held_by_admin && job.restarts > 0 && pass.now < job.submit + kTimeToRequeue) {
    pass.act({.kind = SlurmAction::Kind::kHold, .job = job.id});
  }
}

void cancel(Pass& pass, const Job& job, const std::string& reason) {
  Run& run = pass.state.runs.at(job.run());
  if (run.ending.empty()) {
    run.ending = reason;
    pass.log("", job_purpose(job.id), "ended: " + reason);
  }
  pass.notes[job.id] = "ended: " + run.ending;
  pass.act({.kind = SlurmAction::Kind::kCancel, .job = job.id, .text = name_for_slurm(job)});
}

}  // namespace capacity::reconciling
