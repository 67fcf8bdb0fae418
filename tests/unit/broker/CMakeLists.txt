capacity_test(broker_test simulator)
