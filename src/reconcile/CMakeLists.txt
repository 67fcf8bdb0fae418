capacity_library(reconcile model pricing IN observe admit supply steer)
