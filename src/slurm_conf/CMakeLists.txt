capacity_library(slurm_conf base config)
