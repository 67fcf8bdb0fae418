capacity_library(provider_ec2 provider_shared nlohmann_json::nlohmann_json pugixml::pugixml EXCEPT kind.cpp)
