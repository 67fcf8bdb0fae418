capacity_library(csv_reader base)
target_link_libraries(csv_reader PRIVATE Csv::csv ZLIB::ZLIB)
