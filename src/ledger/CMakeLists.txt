capacity_library(ledger model system SQLite::SQLite3 nlohmann_json::nlohmann_json)
