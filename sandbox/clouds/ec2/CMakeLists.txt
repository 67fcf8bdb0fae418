capacity_library(standin_ec2 standin_shared nlohmann_json::nlohmann_json pugixml::pugixml date::date)
