capacity_library(provider_shared core_base common)
target_link_libraries(provider_shared PRIVATE CURL::libcurl OpenSSL::Crypto)
