# Adds each folder that matches a pattern and has a CMakeLists.txt.
function(add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt)
  file(GLOB lists CONFIGURE_DEPENDS ${ARGN})
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# A static library of the sources in the folder and in its subfolders IN, less main.cpp and those
# named after EXCEPT. The other arguments are what it links.
function(capacity_library name)
  cmake_parse_arguments(arg "" "" "IN;EXCEPT" ${ARGN})
  list(TRANSFORM arg_IN APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp ${arg_IN})
  list(REMOVE_ITEM sources main.cpp ${arg_EXCEPT})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${arg_UNPARSED_ARGUMENTS})
endfunction()

# A GoogleTest program of the folder's sources, with the CTest label "unit".
function(capacity_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test-bin)
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE CAPACITY_SOURCE_DIR="${CMAKE_SOURCE_DIR}"
                                             CAPACITY_BUILD_DIR="${CMAKE_BINARY_DIR}")
  # Tests spend their time in the code under test, so optimising them only slows the build.
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(unit_tests ${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS unit TIMEOUT 300)
endfunction()

# A Slurm plugin of the folder's sources, which exports only what the folder's exports.map lists.
# Slurm's own symbols are left for the program that loads it.
function(capacity_plugin name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} MODULE ${sources})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${name} PROPERTIES PREFIX "" LINK_DEPENDS ${exports})
  target_link_options(${name} PRIVATE -Wl,--version-script=${exports})
  target_link_libraries(${name} PRIVATE ${ARGN} Slurm::headers)
endfunction()
