# For promtool test rules.
rule_files: [../../etc/prometheus/slurm-capacity.rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'capacity_longest_release_seconds{source="slow"}', values: "0+60x30"}
      - {series: 'capacity_longest_release_seconds{source="quick"}', values: "0 60 120 0x27"}
      - {series: 'capacity_source_paused{source="flex"}', values: "0x9 1x9 0x10"}
      - {series: 'capacity_source_failing{source="brief"}', values: "1x5 0x24"}
      - {series: 'capacity_source_failing{source="broken"}', values: "1x30"}
      - {series: 'capacity_budget_limit{budget="vision"}', values: "100x30"}
      - {series: 'capacity_budget_spent{budget="vision"}', values: "50+1x30"}
      - {series: 'capacity_budget_committed{budget="vision"}', values: "20x30"}
      - {series: 'capacity_problem{part="ledger"}', values: "0x9 1x20"}
      - {series: 'up{job="slurm-capacity"}', values: "1x19 0x10"}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="CapacitySourcePaused", source="flex"}', value: 1}
          - {labels: '{alertname="CapacitySourceFailing", source="broken"}', value: 1}
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CapacityReleaseStuck", source="slow"}', value: 1}
          - {labels: '{alertname="CapacitySourceFailing", source="broken"}', value: 1}
          - {labels: '{alertname="CapacityBudgetNearlyUsed"}', value: 1}
          - {labels: '{alertname="CapacityBrokerProblem"}', value: 1}
          - {labels: '{alertname="CapacityBrokerDown"}', value: 1}
