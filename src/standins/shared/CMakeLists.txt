pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
capacity_library(standin_shared core_base common OpenSSL::Crypto)
target_link_libraries(standin_shared PRIVATE PkgConfig::httplib OpenSSL::SSL Threads::Threads)
