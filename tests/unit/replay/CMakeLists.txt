capacity_test(replay_test replay config cloud_kinds)
