find_package(rapidcheck REQUIRED)
capacity_test(billing_test billing rapidcheck)
add_dependencies(billing_test sbill)
