capacity_test(plugins_test system Slurm::slurm Threads::Threads ${CMAKE_DL_LIBS})
# The tests stand in for the parts of sbatch that the SPANK plugin calls.
set_target_properties(plugins_test PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(plugins_test job_submit_capacity spank_capacity)
