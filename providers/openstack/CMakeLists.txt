find_package(yaml-cpp REQUIRED)
capacity_library(provider_openstack provider_shared nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARIES} EXCEPT kind.cpp)
