find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
capacity_library(core_config core_base)
# toml++ is used header-only, so that the job_submit plugin adds no library to slurmctld.
target_include_directories(core_config SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
