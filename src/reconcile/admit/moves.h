#pragma once

#include <string>

#include "reconcile/effects.h"
#include "reconcile/scope.h"

// Every way in which a job goes back to Slurm's queue. Other stages only start a move.
namespace capacity::reconciling {

// Whether Slurm would let us requeue the job.
bool can_take_back(const Job& job);
// Plans the requeue of a waiting job that can be taken back. It leaves other jobs on its nodes
// alone, and fails no node, so the run is nobody's fault. A job that is held stays held.
void take_back(Jobs& jobs, const Job& job, Move::Cause cause);
// The same, with `words` that complete "its last run ended because ...".
void send_back(Jobs& jobs, Effects& out, const Job& job, Move::Cause cause,
               const std::string& words);
// Plans the signal and requeue of a job that runs, or has ended on its signal. `words` complete
// "its last run ended because ...". A move that is under way keeps its own.
void interrupt(Jobs& jobs, Effects& out, const Listed& listed, Move::Cause cause,
               const std::string& words);

// Whether that has been planned for its present run.
bool is_interrupted(const Job& job, const JobMemory& memory);

// Asks for the job's --signal to be sent. False if it has none, or this run has had it.
bool send_signal(const Job& job, const JobMemory& memory, Effects& out);

// Whether a requeue is under way, so that the job must get no machine and must not start.
bool is_being_taken_back(const Job& job, const JobMemory& memory);
// Slurm will requeue this run, or has, because its node failed.
void expect_requeue(Jobs& jobs, const Run& run);
// The same for each run that Slurm has just requeued from that node.
void note_requeued_from(const View& view, Jobs& jobs, const std::string& node);

// Asks Slurm for each move's next step, and forgets those that are done or no longer called for.
void carry_out_moves(const View& view, const Scope& scope, Fleet& fleet, Jobs& jobs, Effects& out);

}  // namespace capacity::reconciling
