capacity_library(core_billing core_base core_config nlohmann_json::nlohmann_json)
# Position-independent code would otherwise keep the per-row functions from being inlined.
target_compile_options(core_billing PRIVATE -fno-semantic-interposition $<$<CONFIG:Release>:-O3>)
