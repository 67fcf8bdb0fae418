capacity_library(provider_azure provider_shared nlohmann_json::nlohmann_json EXCEPT kind.cpp)
