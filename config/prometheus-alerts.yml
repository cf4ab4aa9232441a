# Alert rules for the metrics that MetricsFile= gives. List this file under Prometheus' rule_files.
groups:
  - name: tacho
    rules:
      - alert: TachoGone
        expr: (max_over_time(tacho_healthy[6h]) unless tacho_healthy) and on (instance, job) up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is up, but tacho has stopped. See 'systemctl status tacho'."

      - alert: TachoFailing
        expr: tacho_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Something is failing on {{ $labels.instance }}. 'tacho status' says what."

      # Raise the limit if Window= is longer than a quarter of an hour.
      - alert: TachoNoNewWindows
        expr: >
          time() - tacho_last_window_timestamp_seconds > 1800
          and ignoring (state) tacho_recording_state{state="recording"}
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.recording }} on {{ $labels.instance }} has stored nothing for half an hour."

      - alert: TachoLosingSamples
        expr: rate(tacho_lost_samples_total[10m]) > 0.01 * rate(tacho_samples_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.recording }} on {{ $labels.instance }} loses more than 1% of its samples."

      - alert: TachoOverBudget
        expr: tacho_sampling_rate_ratio < 0.5
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "CPUBudget= has more than halved the sampling rate on {{ $labels.instance }}."

      - alert: TachoIncident
        expr: increase(tacho_incidents_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.trigger }} saved an incident on {{ $labels.instance }}. See 'tacho list'."
