# Alert rules for Prometheus. Scrape the broker's metrics_port under the job name slurm-capacity.
groups:
  - name: slurm-capacity
    rules:
      - alert: CapacityReleaseStuck
        expr: capacity_longest_release_seconds > 20 * 60
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} has not finished a release in {{ $value | humanizeDuration }}"
          description: It may still be billed. Run scapacity status and scapacity log.

      - alert: CapacitySourcePaused
        expr: capacity_source_paused == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} is paused, because its machines failed to boot"
          description: Run scapacity status, mend the image, and try scapacity check --launch.

      - alert: CapacitySourceFailing
        expr: capacity_source_failing == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} keeps failing, so nothing is ordered or released there"
          description: Run scapacity check as the broker's user.

      - alert: CapacityBudgetNearlyUsed
        expr: capacity_budget_spent + capacity_budget_committed > 0.9 * capacity_budget_limit
        labels:
          severity: warning
        annotations:
          summary: "Over 90% of the monthly budget of {{ $labels.budget }} is spent or committed"
          description: Jobs that do not fit in the rest are held.

      - alert: CapacityBrokerProblem
        expr: capacity_problem == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The broker has a problem with its {{ $labels.part }}"
          description: Run scapacity status.

      - alert: CapacityBrokerDown
        expr: up{job="slurm-capacity"} == 0 or time() - capacity_last_pass_timestamp_seconds > 300
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The broker is down or hung
          description: No machine is released until it runs again, or its lease ends.
