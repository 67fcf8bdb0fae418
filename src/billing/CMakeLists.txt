capacity_library(billing core_billing config_file api_client date::date-tz Threads::Threads)
target_compile_options(billing PRIVATE -fno-semantic-interposition)

add_executable(sbill main.cpp)
target_link_libraries(sbill PRIVATE billing CLI11::CLI11)
target_compile_definitions(sbill PRIVATE CAPACITY_VERSION="${PROJECT_VERSION}")
