cmake_minimum_required(VERSION 3.22)
project(slurm-capacity VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/slurm-capacity)

# Our libraries' headers cost far more to parse than our code, so each target is one unit.
option(CMAKE_UNITY_BUILD "Compile each target as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Another compiler's new warning must not stop a site's build.
if(CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  option(CAPACITY_WERROR "Make warnings errors" ON)
endif()

# Designated initialisers leave out members on purpose.
add_compile_options(-Wall -Wextra $<$<BOOL:${CAPACITY_WERROR}>:-Werror>
                    -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It suspects every lookup that takes a temporary key and returns a reference.
  add_compile_options(-Wno-dangling-reference)
endif()
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
include_directories(include src .)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(CTest)

add_subdirectory(providers)
add_folders(src/* sandbox/* job_submit spank)
include(cmake/install.cmake)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_custom_target(unit_tests)
  add_folders(tests/* tests/unit/*)
endif()
