capacity_library(common core_base)
