capacity_library(broker api_server billing config_file core_reconcile ledger providers slurm_client
                 spdlog::spdlog Threads::Threads)
add_executable(capacityd main.cpp)
target_link_libraries(capacityd PRIVATE broker CLI11::CLI11)
target_compile_definitions(capacityd PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}")
