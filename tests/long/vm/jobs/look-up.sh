#!/bin/bash
# From each component of a heterogeneous job, logs in to both by name and asks who they are.
nodes="$SLURM_JOB_NODELIST_HET_GROUP_0 $SLURM_JOB_NODELIST_HET_GROUP_1"
for group in 0 1; do
  # shellcheck disable=SC2016 # the step's shell expands them
  srun --het-group=$group --ntasks=1 bash -c \
    'echo "from $SLURMD_NODENAME:" $(for node in $0; do ssh -i /shared/key "$node" hostname; done)' "$nodes"
done
