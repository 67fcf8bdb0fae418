#pragma once

// The programs that slurmctld runs. Each returns its exit status. `argument` is the first on the
// command line, or empty.
namespace capacity::hooks {

// For capacity-gate: one round of waiting for the job in the environment. The argument is the
// reason that the last round printed.
int run_gate_helper(const char* argument);

// ResumeProgram and SuspendProgram: they wake the broker, and become the site's previous program
// for the nodes in the list that are not ours.
int run_resume(const char* argument);
int run_suspend(const char* argument);

}  // namespace capacity::hooks
