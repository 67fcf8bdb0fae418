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
// Whether such a requeue is under way, so that the job must get no machine and must not start.
bool is_being_taken_back(const Job& job, const JobMemory& memory);
// Slurm will requeue this run, or has, because its node failed.
void expect_requeue(Jobs& jobs, const Run& run);
// The same for each run that Slurm has just requeued from that node.
void note_requeued_from(const View& view, Jobs& jobs, const std::string& node);

// Asks Slurm for each move's next step, and forgets those that are done or no longer called for.
void carry_out_moves(const View& view, const Scope& scope, Jobs& jobs, Effects& out);

}  // namespace capacity::reconciling
