capacity_library(standin_gce standin_shared nlohmann_json::nlohmann_json date::date)
