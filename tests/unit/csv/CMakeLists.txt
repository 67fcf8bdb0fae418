capacity_test(csv_test csv_reader ZLIB::ZLIB)
