capacity_test(api_test api_client api_server)
