find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
capacity_library(config base EXCEPT load.cpp)
# toml++ is used header-only, so that the job_submit plugin adds no library to slurmctld.
target_include_directories(config SYSTEM PRIVATE ${TOML_INCLUDE_DIR})

add_library(config_file STATIC load.cpp)
target_link_libraries(config_file PUBLIC config cloud_kinds system)
