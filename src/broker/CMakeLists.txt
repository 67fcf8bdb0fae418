capacity_library(broker api_server config_file ledger pricing_files providers reconcile
                 slurm_client spdlog::spdlog Threads::Threads)
add_executable(capacityd main.cpp)
target_link_libraries(capacityd PRIVATE broker CLI11::CLI11)
target_compile_definitions(broker PUBLIC CAPACITY_VERSION="${PROJECT_VERSION}")
