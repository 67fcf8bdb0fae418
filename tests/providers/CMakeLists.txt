capacity_test(providers_test providers provider_ec2 provider_terraform provider_shared standins config
              conformance nlohmann_json::nlohmann_json)
