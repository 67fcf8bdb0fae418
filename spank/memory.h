#pragma once

namespace capacity {

// Slurm tells a job its memory in SLURM_MEM_PER_CPU, _GPU or _NODE. srun reads these as the step's
// request, and dies if it finds two. Our partitions' defaults differ from the site's, so those of
// another job or component would break steps that work on static nodes. In sbatch, salloc and
// srun, this removes the variables that do not describe the job in question.
void settle_memory_variables();

}  // namespace capacity
