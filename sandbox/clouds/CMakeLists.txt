# One line registers a stand-in. Its folder has a CMakeLists.txt for the library standin_NAME, which
# defines make_NAME_service().
set(stand_ins
  azure
  ec2
  gce
  openstack
  terraform
)

add_subdirectory(shared)
capacity_library(standins standin_shared)
set(registered "")
foreach(cloud IN LISTS stand_ins)
  add_subdirectory(${cloud})
  string(APPEND registered "CAPACITY_STAND_IN(${cloud})\n")
  target_link_libraries(standins PRIVATE standin_${cloud})
endforeach()
file(CONFIGURE OUTPUT registered_stand_ins.inc CONTENT "${registered}")
target_include_directories(standins PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
