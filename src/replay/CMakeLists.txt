capacity_library(replay reconcile placement sacct Boost::headers Threads::Threads)
