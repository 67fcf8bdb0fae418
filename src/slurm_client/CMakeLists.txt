capacity_library(slurm_client core_base Slurm::slurm)
