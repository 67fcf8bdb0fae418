#pragma once

extern "C" {
#include <slurm/spank.h>
}

namespace capacity {

// Adds our options to sbatch, salloc and srun. Slurm itself carries their values to job_submit.
void register_options(spank_t spank);

}  // namespace capacity
