#include "reconcile/admit/holds.h"

#include <utility>

#include "model/choosing.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

// A requeue turns an owner's hold into an admin's within this time. A later one is really an
// admin's.
constexpr Seconds kTimeToRequeue = 2min;

// The site's own nodes could still run the job, and a hold would keep it from them too.
void return_to_site(Jobs& jobs, Effects& out, const Job& job) {
  JobMemory& memory = jobs.memory.edit(job.id);
  const Hold ours = *std::exchange(memory.hold, std::nullopt);
  // What follows the cause says how to release the job.
  const auto cause =
      ours.reason.substr(0, std::min(ours.reason.find("; it "), ours.reason.find('`')));
  const auto words = cause.substr(0, cause.find_last_not_of(";. ") + 1);
  memory.size.reset();
  if (!ours.over_budget) memory.choosing.given_up = words;
  if (job.state == Job::State::kWaiting) send_back(jobs, out, job, Move::Cause::kToSite, words);
}

}  // namespace

void hold(Jobs& jobs, Effects& out, JobId job, Hold terms) {
  if (jobs.memory.get(job).hold) return;
  out.log("", job_purpose(job), "held: " + terms.reason);
  jobs.memory.edit(job).hold = std::move(terms);
}

void enforce_hold(Jobs& jobs, Effects& out, const Job& job) {
  const Hold& ours = *jobs.memory.at(job.id).hold;
  const bool pending = job.state == Job::State::kPending;
  if (!job.held && ours.seen) {
    auto& memory = jobs.memory.edit(job.id);
    if (ours.offer) memory.quote = ours.offer;
    memory.hold.reset();
    memory.failed_boots = 0;
    return;
  }
  if (!pending && !can_take_back(job)) return cancel(jobs, out, job, ours.reason);
  if (!job.held && job.state != Job::State::kRunning && bursts(jobs.memory.at(job.id)))
    return return_to_site(jobs, out, job);
  out.notes[job.id] = "held: " + ours.reason;
  if (!job.held) {
    out.act(UpdateJob{job.id, Change::kHold});
  } else if (!pending) {
    take_back(jobs, job, Move::Cause::kHold);
  } else if (!ours.seen) {
    jobs.memory.edit(job.id).hold->seen = true;
  }
}

// While a requeued job's gate is still closing, Slurm forgets whose hold it was, and then takes it
// for an admin's.
void keep_hold_the_owners(Jobs& jobs, Effects& out, const Job& job, const JobMemory& memory) {
  if (job.held != memory.held_by_owner.has_value()) {
    jobs.memory.edit(job.id).held_by_owner =
        job.held ? std::optional(!job.held_by_admin || memory.hold) : std::nullopt;
  }
  if (memory.held_by_owner != true || job.state != Job::State::kPending) return;
  if (job.held_by_admin && job.restarts > 0 && out.now < job.submit + kTimeToRequeue)
    out.act(UpdateJob{job.id, Change::kHold});
}

void cancel(Jobs& jobs, Effects& out, const Job& job, const std::string& reason) {
  const Run& run = jobs.runs.all().at(job.run());
  if (run.ending.empty()) {
    jobs.runs.edit(run).ending = reason;
    out.log("", job_purpose(job.id), "ended: " + reason);
  }
  out.notes[job.id] = "ended: " + run.ending;
  out.act(CancelJob{job.id, job.name_for_slurm()});
}

}  // namespace capacity::reconciling
