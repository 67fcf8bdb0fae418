capacity_library(slurm_release)
target_link_libraries(slurm_release PRIVATE Slurm::headers)
