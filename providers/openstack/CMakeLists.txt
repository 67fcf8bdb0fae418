find_package(yaml-cpp REQUIRED)
capacity_library(provider_openstack provider_shared nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARIES})
# kind.cpp belongs to cloud_kinds, which links no network library.
set_source_files_properties(kind.cpp PROPERTIES HEADER_FILE_ONLY ON)
