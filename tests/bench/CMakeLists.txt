find_package(benchmark REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(benchmarks EXCLUDE_FROM_ALL ${sources})
# The benchmark stands in for the parts of slurmctld that Slurm's Lua plugin reads.
set_target_properties(benchmarks PROPERTIES ENABLE_EXPORTS ON
                                            RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test-bin)
target_link_libraries(benchmarks PRIVATE simulator system Slurm::headers
                                         benchmark::benchmark_main ${CMAKE_DL_LIBS})
