capacity_library(system base)
