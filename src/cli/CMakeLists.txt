get_filename_component(slurm_lib_dir ${SLURM_LIBRARY} DIRECTORY)
find_path(SLURM_PLUGIN_DIR auth_munge.so HINTS ${slurm_lib_dir} PATH_SUFFIXES slurm-wlm slurm
          REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(scapacity ${sources})
target_link_libraries(scapacity PRIVATE api_client config_file core_slurm_conf node_service providers
                                        CLI11::CLI11 Slurm::headers)
target_compile_definitions(scapacity PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}"
                                             CAPACITY_SLURM_PLUGIN_DIR="${SLURM_PLUGIN_DIR}")
