capacity_library(provider_terraform provider_shared nlohmann_json::nlohmann_json EXCEPT kind.cpp)
