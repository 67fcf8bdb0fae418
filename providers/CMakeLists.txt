# One line registers a cloud. Its folder has kind.cpp, which defines NAME_kind() and does no I/O,
# and a CMakeLists.txt for the library provider_NAME, which defines make_NAME_cloud().
# kind.cpp goes into cloud_kinds, which links no network library.
set(clouds
  azure
  ec2
  gce
  openstack
  terraform
)

add_folders(shared)
set(registered "")
add_library(cloud_kinds STATIC kinds.cpp)
add_library(providers STATIC clouds.cpp)
foreach(cloud IN LISTS clouds)
  add_subdirectory(${cloud})
  string(APPEND registered "CAPACITY_CLOUD(${cloud})\n")
  target_sources(cloud_kinds PRIVATE ${cloud}/kind.cpp)
  target_link_libraries(providers PRIVATE provider_${cloud})
endforeach()
file(CONFIGURE OUTPUT registered_clouds.inc CONTENT "${registered}")

target_include_directories(cloud_kinds PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(providers PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cloud_kinds PUBLIC base)
target_link_libraries(providers PUBLIC cloud_kinds)
