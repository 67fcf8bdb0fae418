capacity_test(accounts_test accounts)
