#pragma once

#include "reconcile/effects.h"

// A machine that joins and then cannot start a job, as when its prolog fails, has failed to boot.
namespace capacity::reconciling {

// Slurm has taken the node out over a job that this machine could not start. That can come before
// Slurm requeues the job, or after another of the job's machines has explained it.
bool is_blamed_for_launch(const Node& node, const Machine& machine);
// Looks in Slurm for a job that a serving machine could not start, and retires the machine.
void watch_launches(const View& view, const Machine& machine, const Runs& runs, Fleet& fleet,
                    Effects& out);
// Reports that failure, once the machine has had its time to explain it.
void await_last_words(const View& view, const Machine& machine, State& state, Effects& out);
// The machine itself says that it could not start this job, which is reported at once.
void take_failed_launch(const View& view, const Machine& machine, JobId job, State& state,
                        Effects& out);

}  // namespace capacity::reconciling
