add_executable(vm_cloud main.cpp)
set_target_properties(vm_cloud PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test-bin)
target_link_libraries(vm_cloud PRIVATE config_file standins)
target_compile_options(vm_cloud PRIVATE -O0)
