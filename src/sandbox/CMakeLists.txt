# The sandbox runs the Slurm that the plugins are built against.
get_filename_component(slurm_lib_dir ${SLURM_LIBRARY} DIRECTORY)
find_path(SLURM_PLUGIN_DIR auth_munge.so HINTS ${slurm_lib_dir} PATH_SUFFIXES slurm-wlm slurm
          REQUIRED)
get_filename_component(slurm_prefix ${SLURM_INCLUDE_DIR} DIRECTORY)

capacity_library(sandbox core_config core_slurm_conf providers standins common Threads::Threads)
target_include_directories(sandbox SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(sandbox PRIVATE Slurm::headers)
target_compile_definitions(sandbox PRIVATE CAPACITY_SLURM_BIN_DIR="${slurm_prefix}/bin"
                                           CAPACITY_SLURM_SBIN_DIR="${slurm_prefix}/sbin"
                                           CAPACITY_SLURM_PLUGIN_DIR="${SLURM_PLUGIN_DIR}")

add_library(sandbox_loopback MODULE loopback/loopback.cpp)
target_link_libraries(sandbox_loopback PRIVATE ${CMAKE_DL_LIBS})
add_library(sandbox_nvml MODULE nvml/nvml.cpp)
set_target_properties(sandbox_loopback sandbox_nvml PROPERTIES PREFIX "")

add_executable(capacity-sandbox main.cpp)
target_link_libraries(capacity-sandbox PRIVATE sandbox)
add_dependencies(capacity-sandbox sandbox_loopback sandbox_nvml)
