#include "reconcile/admit/moves.h"

#include "model/slices.h"
#include "reconcile/admit/interruptions.h"
#include "reconcile/observe/runs.h"
#include "reconcile/releases.h"

namespace capacity::reconciling {
namespace {

// A slurmctld that has lost its latest state can make a job wait again that we saw start.
bool has_yet_to_start(const Job& job, const Run& run) {
  return job.state == Job::State::kWaiting || !run.started;
}

// A requeue that meets a dying node is slow, so a job gives up a moment of its time to save.
constexpr Seconds kAheadOfLoss = 5s;

Time time_to_requeue(const View& view, const Fleet& fleet, const Listed& listed) {
  const auto warning = warning_of(*listed.memory);
  // Times are whole seconds, and the signal may have come at the end of this one.
  const Time saved = view.now + warning + (warning > 0s ? 1s : 0s);
  const auto* machine = machine_with_notice(fleet, *listed.job);
  const Time lost = machine == nullptr ? Time::max() : machine->notice->at;
  const bool is_close =
      warning >= 6 * kAheadOfLoss && std::chrono::abs(lost - saved) <= kAheadOfLoss;
  return is_close ? lost - kAheadOfLoss : saved;
}

// The warm machine of a resumable job's last slice, if Slurm could still put the job back on it.
// One on which a whole slice has run is near its fence, and is retired.
const Machine* warm_machine_left(const View& view, Fleet& fleet, const Jobs& jobs,
                                 const Listed& listed) {
  const auto runs = jobs.runs.of_job(listed.id);
  if (resumable_of(*listed.memory) == nullptr || runs.empty()) return nullptr;
  const Run& run = *runs.back();
  if (!run.started || run.record.mode == Mode::kExclusive) return nullptr;
  const auto* machine = fleet.serving(run.record.nodes.front().node);
  const auto* node = machine == nullptr ? nullptr : view.slurm.node(machine->node);
  if (node == nullptr || !node->up() || node->closing || node->drain != Node::Drain::kNone)
    return nullptr;
  const Time whole = *run.started + run.record.limit - earliest_warning(*listed.memory->tag);
  if (!machine->retiring && run.ended.value_or(view.now) >= whole)
    retire(fleet, *machine, "its lease has no room for another slice");
  return machine;
}

// Returns whether the move goes on.
bool interrupt_run(const View& view, const Fleet& fleet, const Listed& listed, Jobs& jobs,
                   Effects& out) {
  const Job& job = *listed.job;
  const JobMemory& memory = *listed.memory;
  if (!is_interrupted(job, memory) || listed.run == nullptr || !can_take_back(job)) return false;
  if (job.state == Job::State::kEnded) {
    if (!is_to_go_on(*listed.run, memory, job.limit)) return false;
    out.act(RequeueJob{job.id, job.name_for_slurm(), true});
    return true;
  }
  const Move& move = *memory.move;
  const bool is_running = job.state == Job::State::kRunning;
  // Slurm's own signal may be half a minute away, which is too late for these.
  const bool is_urgent = listed.run->on_broken_gpu || machine_with_notice(fleet, job) != nullptr;
  if (is_running && (!move.due || is_urgent) && view.now < move.due.value_or(Time::max()) &&
      send_signal(job, memory, out)) {
    if (move.due) jobs.memory.edit(job.id).move->due.reset();
    return true;
  }
  if (!move.due) jobs.memory.edit(job.id).move->due = time_to_requeue(view, fleet, listed);
  out.wake_at(*move.due);
  if (view.now >= *move.due) out.act(RequeueJob{job.id, job.name_for_slurm()});
  return true;
}

}  // namespace

bool can_take_back(const Job& job) { return job.requeueable && !job.cron; }

void take_back(Jobs& jobs, const Job& job, Move::Cause cause) {
  if (!is_being_taken_back(job, jobs.memory.get(job.id)))
    jobs.memory.set(job.id, &JobMemory::move, Move{cause, job.restarts});
}

void send_back(Jobs& jobs, Effects& out, const Job& job, Move::Cause cause,
               const std::string& words) {
  if (is_being_taken_back(job, jobs.memory.get(job.id))) return;
  const Run& run = jobs.runs.all().at(job.run());
  if (run.record.verdict == Verdict::kNone) jobs.runs.edit(run).record.evidence = words;
  out.log("", job_purpose(job.id), "requeued: " + words);
  take_back(jobs, job, cause);
}

void interrupt(Jobs& jobs, Effects& out, const Listed& listed, Move::Cause cause,
               const std::string& words) {
  const Job& job = *listed.job;
  const bool is_fault = cause == Move::Cause::kNotice || cause == Move::Cause::kBrokenGpu;
  if (is_interrupted(job, *listed.memory)) return;
  out.log("", job_purpose(job.id), "to be requeued: " + words);
  JobMemory& memory = jobs.memory.edit(job.id);
  memory.move = Move{cause, job.restarts};
  if (is_fault) memory.last_loss = words;
  if (listed.run->record.verdict == Verdict::kNone)
    jobs.runs.edit(*listed.run).record.evidence = words;
  // So near its limit Slurm signals the job itself, and a second signal could spoil its saving.
  if (memory.tag && out.now + earliest_warning(*memory.tag) >= end_of_run(job) && !is_fault)
    memory.move->due = end_of_run(job);
}

bool is_interrupted(const Job& job, const JobMemory& memory) {
  return memory.move && memory.move->interrupts() && memory.move->restarts == job.restarts;
}

bool send_signal(const Job& job, const JobMemory& memory, Effects& out) {
  if (!memory.tag || !memory.tag->signal || memory.tag->signalled == job.restarts) return false;
  Tag tag = *memory.tag;
  tag.signalled = job.restarts;
  out.act(SignalJob{job.id, job.name_for_slurm(), std::move(tag)});
  return true;
}

bool is_being_taken_back(const Job& job, const JobMemory& memory) {
  const auto& move = memory.move;
  return move && move->is_planned() && move->restarts == job.restarts && job.allocated() &&
         can_take_back(job) && (move->cause != Move::Cause::kHold || job.held);
}

void expect_requeue(Jobs& jobs, const Run& run) {
  auto& move = jobs.memory.edit(run.record.key.job).move;
  if (!move || move->restarts < run.restarts ||
      (move->restarts == run.restarts && move->interrupts()))
    move = Move{Move::Cause::kLoss, run.restarts};
}

void note_requeued_from(const View& view, Jobs& jobs, const std::string& node) {
  for (const auto* run : recent_runs(jobs.runs, node, view.now)) {
    const auto* job = view.slurm.job(run->record.key.job);
    if (job != nullptr && job->state == Job::State::kPending) expect_requeue(jobs, *run);
  }
}

void carry_out_moves(const View& view, const Scope& scope, Fleet& fleet, Jobs& jobs, Effects& out) {
  for (const auto& listed : scope.jobs) {
    if (listed.memory == nullptr || !listed.memory->move) continue;
    const Job& job = *listed.job;
    const Move& move = *listed.memory->move;
    if (job.state == Job::State::kPending) {
      // Slurm's delay starts again when a requeued job leaves its last node.
      if (job.slurm_state == "COMPLETING" || out.relocating.contains(job.id)) continue;
      // slurmd may skip the prolog of a job that comes back to it before Slurm's delay is over.
      const auto* last = warm_machine_left(view, fleet, jobs, listed);
      if (last != nullptr && last->retiring) {
        out.wake_at(view.now + 1s);
        continue;
      }
      if (!job.cron && last == nullptr) out.act(UpdateJob{job.id, Change::kStartNow});
    } else if (move.interrupts()) {
      if (interrupt_run(view, fleet, listed, jobs, out)) continue;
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
