#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/scope.h"

// Follows each run from its allocation to its end.
namespace capacity::reconciling {

// Whether Slurm's list of jobs may be short, which it can be with no error. `missing_since` is
// carried from pass to pass.
bool doubt_job_list(const View& view, const Scope& scope, const Jobs& jobs,
                    std::optional<Time>& missing_since);

// Opens, starts, resizes and closes runs, and earmarks the machines that are to be kept after one.
// It gives the scope's jobs their memory and their run. A sweep also forgets what Slurm has.
void track_runs(const View& view, Scope& scope, State& state, Effects& out);

// The runs on a node that have not ended, or did so only just now.
std::vector<const Run*> recent_runs(const Runs& runs, const std::string& node, Time now);
// Says who is to blame for a run, which may have ended and been counted as spent by now.
void give_verdict(Jobs& jobs, const Run& run, Verdict verdict, const std::string& evidence,
                  Time now);

}  // namespace capacity::reconciling
