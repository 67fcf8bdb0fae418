file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(scapacity ${sources})
target_link_libraries(scapacity PRIVATE api_client billing config_file core_operations
                                        core_simulation core_slurm_conf ledger node_service providers
                                        CLI11::CLI11 slurm_release conformance)
target_compile_definitions(scapacity PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}"
                                             CAPACITY_SLURM_PLUGIN_DIR="${SLURM_PLUGIN_DIR}")
