# Here for the linters and the compiler's warnings; tests/long/fuzz-parsers builds and runs it.
add_library(fuzz_parsers OBJECT parsers.cpp)
target_link_libraries(fuzz_parsers PRIVATE system)
target_compile_options(fuzz_parsers PRIVATE -O0)
