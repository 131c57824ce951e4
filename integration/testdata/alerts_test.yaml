rule_files: [../../telemetry/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    # Instance "bad" has every fault. "good" has none, and "slow" is still starting.
    input_series:
      - {series: 'lastcall_app_phase{job="j", instance="bad", lastcall_phase="run"}', values: 1x30}
      - {series: 'lastcall_app_phase{job="j", instance="good", lastcall_phase="run"}', values: 1x30}
      - {series: 'lastcall_app_phase{job="j", instance="slow", lastcall_phase="run"}', values: 0x30}
      - {series: 'lastcall_part_healthy{job="j", instance="bad", lastcall_part_kind="check"}', values: 0x10 1x19}
      - {series: 'lastcall_part_healthy{job="j", instance="good", lastcall_part_kind="check"}', values: 1x30}
      - {series: 'lastcall_part_healthy{job="j", instance="good", lastcall_part_kind="worker"}', values: 0x30}
      - {series: 'lastcall_part_healthy{job="j", instance="slow", lastcall_part_kind="check"}', values: 0x30}
      - {series: 'lastcall_part_restarts_total{job="j", instance="bad"}', values: _ 1x29}
      - {series: 'lastcall_work_cut_total{job="j", instance="bad"}', values: _ 2}
      - {series: 'lastcall_work_lost_total{job="j", instance="bad"}', values: _ 1}
      - {series: 'lastcall_delay_too_short_total{job="j", instance="bad"}', values: _ 1}
      # A busy HTTP/2 client kept sending to "good" to the end of its delay, and nothing was lost.
      - {series: 'lastcall_last_request_seconds_sum{job="j", instance="good"}', values: _ 5}
      - {series: 'lastcall_phase_duration_seconds_sum{job="j", instance="good", lastcall_phase="pre-stop"}', values: _ 5}
      - {series: 'lastcall_part_failed{job="j", instance="bad", lastcall_part_kind="worker"}', values: 1x10 stale}
      - {series: 'lastcall_part_failed{job="j", instance="good", lastcall_part_kind="worker"}', values: 0x30}
      - {series: 'lastcall_job_failing{job="j", instance="bad"}', values: 1x10 0x19}
      - {series: 'lastcall_job_failing{job="j", instance="good"}', values: 0x7 1 0x21}
      # These two have finished.
      - {series: 'lastcall_part_healthy{job="j", instance="good", lastcall_part_kind="job"}', values: 0x30}
      - {series: 'lastcall_part_healthy{job="j", instance="good", lastcall_part_kind="once"}', values: 0x30}
      # Nobody holds "orphan" at first. "held" changes hands, with one scrape between its two leaders.
      - {series: 'lastcall_lease_leading{job="j", instance="bad", lastcall_part="orphan"}', values: 0x30}
      - {series: 'lastcall_lease_leading{job="j", instance="good", lastcall_part="orphan"}', values: 0x10 1x19}
      - {series: 'lastcall_lease_leading{job="j", instance="bad", lastcall_part="held"}', values: 1x7 0x22}
      - {series: 'lastcall_lease_leading{job="j", instance="good", lastcall_part="held"}', values: 0x8 1x21}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="LastcallPartUnhealthy", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallWorkerRestarting", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallWorkCut", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallRequestsLost", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallDelayTooShort", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallWorkerDead", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallJobFailing", instance="bad"}', value: 1}
          - {labels: '{alertname="LastcallNoLeader"}', value: 1}
      - expr: ALERTS
        eval_time: 25m
        exp_samples: []
