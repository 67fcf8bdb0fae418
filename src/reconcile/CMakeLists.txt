capacity_library(reconcile model pricing views IN observe admit supply steer)
