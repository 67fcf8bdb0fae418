capacity_library(pricing config nlohmann_json::nlohmann_json EXCEPT archive.cpp zones.cpp)
# Position-independent code would otherwise keep the per-row functions from being inlined.
target_compile_options(pricing PUBLIC -fno-semantic-interposition PRIVATE $<$<CONFIG:Release>:-O3>)

add_library(pricing_files STATIC archive.cpp stored/credits.cpp stored/months.cpp stored/rows.cpp
                                 zones.cpp)
target_link_libraries(pricing_files PUBLIC pricing system date::date-tz)
