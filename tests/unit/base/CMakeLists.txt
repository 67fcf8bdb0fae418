capacity_test(base_test core_base common)
