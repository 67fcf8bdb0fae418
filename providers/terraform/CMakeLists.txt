capacity_library(provider_terraform provider_shared nlohmann_json::nlohmann_json)
# kind.cpp belongs to cloud_kinds, which links no network library.
set_source_files_properties(kind.cpp PROPERTIES HEADER_FILE_ONLY ON)
