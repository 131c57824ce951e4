# Prometheus alert rules for a service on lastcall. docs/telemetry.md lists the metrics.
groups:
  # These work from a scrape.
  - name: lastcall
    rules:
      - alert: LastcallPartUnhealthy
        # A part is not healthy while the app starts or stops either, and a worker may have finished.
        expr: |
          lastcall_part_healthy{lastcall_part_kind!~"worker|job|once"} == 0
            and on (job, instance) lastcall_app_phase{lastcall_phase="run"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lastcall_part }} on {{ $labels.instance }} is unhealthy."
      - alert: LastcallWorkerRestarting
        # The series begins with the first restart, which increase() cannot see.
        expr: |
          increase(lastcall_part_restarts_total[10m]) > 0
            or (lastcall_part_restarts_total unless lastcall_part_restarts_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lastcall_part }} on {{ $labels.instance }} was restarted."
      - alert: LastcallWorkerDead
        # Only an optional part can fail and leave the app running.
        expr: |
          lastcall_part_failed{lastcall_part_kind=~"worker|once"} == 1
            and on (job, instance) lastcall_app_phase{lastcall_phase="run"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lastcall_part }} on {{ $labels.instance }} has failed, and will not be run again."
      - alert: LastcallJobFailing
        expr: lastcall_job_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.lastcall_part }} on {{ $labels.instance }} is failing."
      - alert: LastcallNoLeader
        expr: sum by (job, lastcall_part) (lastcall_lease_leading) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No replica of {{ $labels.job }} holds the lease {{ $labels.lastcall_part }}."

  # These values are recorded just before the exit, so they need metrics that are pushed over OTLP.
  # Each process sends one sample, so the rules look back for it and take no rate.
  - name: lastcall-shutdown
    rules:
      - alert: LastcallWorkCut
        expr: max_over_time(lastcall_work_cut_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lastcall_part }} on {{ $labels.instance }} had work cut at the end of the grace period."
      - alert: LastcallRequestsLost
        expr: max_over_time(lastcall_work_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lastcall_part }} on {{ $labels.instance }} lost requests as it stopped."
      - alert: LastcallDelayTooShort
        expr: max_over_time(lastcall_delay_too_short_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests still came to {{ $labels.lastcall_part }} on {{ $labels.instance }} as its pre-stop delay ended."
