capacity_library(billing accounts invoice model sacct pricing_files config_file api_client
                 Threads::Threads)

add_executable(sbill main.cpp)
target_link_libraries(sbill PRIVATE billing CLI11::CLI11)
target_compile_definitions(sbill PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}")
