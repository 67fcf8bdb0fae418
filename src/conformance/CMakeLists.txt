capacity_library(conformance providers base)
