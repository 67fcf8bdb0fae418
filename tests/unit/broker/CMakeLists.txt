capacity_test(broker_test broker)
