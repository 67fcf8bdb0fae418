capacity_library(provider_ec2 provider_shared nlohmann_json::nlohmann_json pugixml::pugixml)
# kind.cpp belongs to cloud_kinds, which links no network library.
set_source_files_properties(kind.cpp PROPERTIES HEADER_FILE_ONLY ON)
