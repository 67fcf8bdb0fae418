capacity_library(views model placement)
