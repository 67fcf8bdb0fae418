capacity_library(provider_gce provider_shared nlohmann_json::nlohmann_json OpenSSL::Crypto EXCEPT kind.cpp)
