capacity_library(replay reconcile placement config sacct Boost::headers Threads::Threads)
