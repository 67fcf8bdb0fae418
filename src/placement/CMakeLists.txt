capacity_library(placement base config)
