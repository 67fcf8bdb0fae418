# The library knows Slurm, the clouds and the clock only as interfaces, so the simulator can run it.
capacity_library(broker ledger pricing_files reconcile views spdlog::spdlog
                 EXCEPT daemon.cpp systemd.cpp)
target_compile_definitions(broker PUBLIC CAPACITY_VERSION="${PROJECT_VERSION}")

add_executable(capacityd main.cpp daemon.cpp systemd.cpp)
target_link_libraries(capacityd PRIVATE accounts broker api_server config_file providers slurm_client
                      CLI11::CLI11 Threads::Threads)
