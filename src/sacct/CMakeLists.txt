capacity_library(sacct pricing)
target_compile_options(sacct PRIVATE $<$<CONFIG:Release>:-O3>)
