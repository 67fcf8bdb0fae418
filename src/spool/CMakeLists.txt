capacity_library(spool core_base)
