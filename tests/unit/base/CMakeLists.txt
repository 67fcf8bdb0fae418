capacity_test(base_test base system)
