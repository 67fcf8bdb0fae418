capacity_library(slurm_client model system Slurm::slurm EXCEPT release.cpp)

# Programs that only name the release do not link libslurm.
add_library(slurm_release STATIC release.cpp)
target_link_libraries(slurm_release PRIVATE Slurm::headers)
