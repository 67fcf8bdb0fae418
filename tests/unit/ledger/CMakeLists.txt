capacity_test(ledger_test simulator)
