#include "reconcile/admit/moves.h"

#include "reconcile/observe/runs.h"

namespace capacity::reconciling {
namespace {

// A slurmctld that has lost its latest state can make a job wait again that we saw start.
bool has_yet_to_start(const Job& job, const Run& run) {
  return job.state == Job::State::kWaiting || !run.started;
}

}  // namespace

bool can_take_back(const Job& job) { return job.requeueable && !job.cron; }

void take_back(Jobs& jobs, const Job& job, Move::Cause cause) {
  if (!is_being_taken_back(job, jobs.memory.get(job.id)))
    jobs.memory.set(job.id, &JobMemory::move, Move{cause, job.restarts});
}

bool is_being_taken_back(const Job& job, const JobMemory& memory) {
  const auto& move = memory.move;
  return move && move->is_planned() && move->restarts == job.restarts && job.allocated() &&
         can_take_back(job) && (move->cause != Move::Cause::kHold || job.held);
}

void expect_requeue(Jobs& jobs, const Run& run) {
  auto& move = jobs.memory.edit(run.record.key.job).move;
  if (!move || move->restarts < run.restarts) move = Move{Move::Cause::kLoss, run.restarts};
}

void note_requeued_from(const View& view, Jobs& jobs, const std::string& node) {
  for (const auto* run : recent_runs(jobs.runs, node, view.now)) {
    const auto* job = view.slurm.job(run->record.key.job);
    if (job != nullptr && job->state == Job::State::kPending) expect_requeue(jobs, *run);
  }
}

void carry_out_moves(const View& view, const Scope& scope, Jobs& jobs, Effects& out) {
  for (const auto& listed : scope.jobs) {
    if (listed.memory == nullptr || !listed.memory->move) continue;
    const Job& job = *listed.job;
    const Move& move = *listed.memory->move;
    if (job.state == Job::State::kPending) {
      // Slurm's delay starts again when a requeued job leaves its last node.
      if (job.slurm_state == "COMPLETING") continue;
      if (!job.cron) out.act(UpdateJob{job.id, Change::kStartNow});
    } else if (!move.is_planned()) {
      if (job.allocated() && job.restarts <= move.restarts) continue;
    } else if (is_being_taken_back(job, *listed.memory) && has_yet_to_start(job, *listed.run)) {
      // A job that has started meanwhile is left to run.
      if (view.now >= listed.run->allocated + view.slurm.cluster().setup.requeue_safe_after)
        out.act(RequeueJob{job.id, job.name_for_slurm()});
      continue;
    }
    jobs.memory.edit(job.id).move.reset();
  }
}

}  // namespace capacity::reconciling
