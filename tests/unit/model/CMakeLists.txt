capacity_test(model_test model)
