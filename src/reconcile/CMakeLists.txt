capacity_library(reconcile model pricing IN observe admit choose supply steer)
