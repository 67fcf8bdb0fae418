capacity_library(replay reconcile placement config sacct csv_reader Threads::Threads)
