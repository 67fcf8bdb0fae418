# The rules that do no I/O are a library, so that tests can call them.
set(rules probe.cpp starter.cpp teardown_rules.cpp)
add_library(scapacity_rules STATIC ${rules})
target_link_libraries(scapacity_rules PUBLIC base)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${rules})
add_executable(scapacity ${sources})
target_link_libraries(scapacity PRIVATE accounts api_client config_file conformance ledger
                                        node_service pricing_files providers replay scapacity_rules
                                        slurm_conf slurm_release CLI11::CLI11)
target_compile_definitions(scapacity PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}"
                                             CAPACITY_SLURM_PLUGIN_DIR="${SLURM_PLUGIN_DIR}")
