capacity_library(sandbox config slurm_conf providers standins system Threads::Threads)
target_include_directories(sandbox SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(sandbox PRIVATE slurm_release)
# The sandbox runs the Slurm that the plugins are built against.
target_compile_definitions(sandbox PRIVATE CAPACITY_SLURM_BIN_DIR="${SLURM_PREFIX}/bin"
                                           CAPACITY_SLURM_SBIN_DIR="${SLURM_PREFIX}/sbin"
                                           CAPACITY_SLURM_PLUGIN_DIR="${SLURM_PLUGIN_DIR}")

add_library(sandbox_loopback MODULE loopback/loopback.cpp)
target_link_libraries(sandbox_loopback PRIVATE ${CMAKE_DL_LIBS})
add_library(sandbox_nvml MODULE nvml/nvml.cpp)
set_target_properties(sandbox_loopback sandbox_nvml PROPERTIES PREFIX "")

add_executable(capacity-sandbox main.cpp)
target_link_libraries(capacity-sandbox PRIVATE sandbox)
add_dependencies(capacity-sandbox sandbox_loopback sandbox_nvml)
