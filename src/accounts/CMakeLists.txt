capacity_library(accounts csv_reader system Boost::headers)
