capacity_library(ledger core_reconcile common SQLite::SQLite3 nlohmann_json::nlohmann_json)
