#pragma once

extern "C" {
#include <slurm/spank.h>
}

namespace capacity {

// Adds our options to sbatch, salloc and srun. Slurm itself carries their values to job_submit.
void register_options(spank_t spank);
// In sbatch, salloc and srun, copies CAPACITY_OPTIONS to where job_submit can see it.
void pass_on_defaults(spank_t spank);

}  // namespace capacity
