pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
capacity_library(standin_shared base system OpenSSL::Crypto nlohmann_json::nlohmann_json)
target_link_libraries(standin_shared PRIVATE PkgConfig::httplib OpenSSL::SSL Threads::Threads)
