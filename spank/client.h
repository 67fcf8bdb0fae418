#pragma once

#include <slurm/slurm.h>

extern "C" {
#include <slurm/spank.h>
}

// Mends two faults that srun and salloc have on cloud nodes in older Slurm releases. On a release
// that does not have the fault, each function does nothing.
namespace capacity {

// Slurm 22.05's clients stop waiting for nodes after five times its power-saving timeouts, which
// is far less than a cloud's queue can take. This stretches that to a week, in this process alone.
void wait_longer_for_nodes();

// Before 23.11, slurmctld forgets the addresses of a job's cloud nodes when it restarts, and srun
// then cannot reach them. This teaches them to srun, just before it launches a step.
void recall_node_addresses(spank_t spank);

}  // namespace capacity
