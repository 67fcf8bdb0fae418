capacity_library(provider_shared base system)
target_link_libraries(provider_shared PRIVATE CURL::libcurl OpenSSL::Crypto)
