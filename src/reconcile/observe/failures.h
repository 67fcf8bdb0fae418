#pragma once

#include <string>
#include <vector>

#include "reconcile/effects.h"

// What follows when a machine fails to boot, or is taken away.
namespace capacity::reconciling {

// After this many tries a job is held, and a source is paused.
constexpr int kMostFailedBoots = 3;
// A loss is dated to the last look that saw the machine, unless we have been away for longer.
constexpr Seconds kRecentLook = 2min;

// The runs that Slurm took off the machine's node, as it does when it finds the node dead.
std::vector<RunKey> runs_cut_short(const View& view, const Runs& runs, const Machine& machine);
// Makes a spare of a machine that serves a node.
void leave_node(const View& view, const Runs& runs, Fleet& fleet, const Machine& machine);

// Releases the machine and all those that were to start with it, so that one bad order counts
// once. `how` completes "machine NAME ...".
void fail_boot(const View& view, State& state, Effects& out, const Machine& machine,
               const std::string& how);
// The cloud has ended a machine. The runs on it get the verdict, and its node is marked dead.
void lose(const View& view, State& state, Effects& out, const Machine& machine, Verdict verdict,
          const std::string& how);

// Counts a failed try against a purpose's jobs, and holds them once there are too many. It then
// pauses `source` too, unless that is empty.
void count_failure(const View& view, Jobs& jobs, Sourcing& sourcing, Effects& out,
                   const Purpose& purpose, const std::string& source, const std::string& how);
// Keeps orders from a source for the config's source_pause.
void pause_source(const View& view, Sourcing& sourcing, Effects& out, const std::string& source,
                  const std::string& how);
// Tells admins, through an alert and `status`.
void announce_failed_boot(Sourcing& sourcing, Effects& out, const std::string& source,
                          const std::string& how);
// "machine NAME HOW", and what the machine has said of it.
std::string describe_failure(const Machine& machine, const std::string& how);

}  // namespace capacity::reconciling
