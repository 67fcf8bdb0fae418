capacity_test(providers_test providers provider_shared standins core_config
              nlohmann_json::nlohmann_json)
