# Example rules for Prometheus. They expect the workers to be scraped as the job "gapmend".
# docs/operations.md says what to do about each alert.
groups:
  - name: gapmend-workers
    rules:
      - alert: GapmendWorkerDown
        expr: up{job="gapmend"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} does not answer"

      - alert: GapmendBrokerAway
        expr: gapmend_broker_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} cannot reach Kafka"

      - alert: GapmendStalled
        expr: gapmend_stalled == 1 and gapmend_broker_reachable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} makes no progress"

      - alert: GapmendNotReady
        expr: gapmend_ready == 0 and gapmend_stalled == 0 and gapmend_broker_reachable == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} is still recovering"

      - alert: GapmendFallingBehind
        expr: |
          sum without (topic, partition) (gapmend_input_lag_records) > 10000
          or gapmend_log_lag_records > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} is behind its input"

      - alert: GapmendCheckpointOld
        expr: max without (partition) (gapmend_checkpoint_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.instance }} has written no checkpoint for an hour"

      - alert: GapmendInputLost
        expr: gapmend_input_lost_records_total > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka removed {{ $value }} records before {{ $labels.instance }} read them"

      # A cause's counter appears with its first dead letter, which `increase` would not see.
      - alert: GapmendDeadLetters
        expr: |
          increase(gapmend_dead_letters_total[15m]) > 0
          or (gapmend_dead_letters_total unless gapmend_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Records are being refused: {{ $labels.cause }}"

  - name: gapmend-networks
    rules:
      # No series has reported. A tick takes up to two steps to close, hence the margin.
      - record: network:gapmend_silence_seconds:overdue
        expr: time() - gapmend_last_reading_time_seconds > 4 * gapmend_step_seconds + 60

      # Silence says nothing about the feed while gapmend itself is not reading it.
      - alert: GapmendFeedDead
        expr: |
          network:gapmend_silence_seconds:overdue
          unless on (job) (
            gapmend_ready == 0
            or sum by (job) (gapmend_input_lag_records) > 10000
            or gapmend_log_lag_records > 100
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No series of {{ $labels.network }} has reported for {{ $value | humanizeDuration }}"

      # The outage is measured against the other series' readings, so a dead feed adds nothing.
      - alert: GapmendSensorsDead
        expr: |
          gapmend_open_gaps
          and gapmend_longest_outage_seconds > clamp_min(3 * gapmend_step_seconds, 3600)
          unless network:gapmend_silence_seconds:overdue
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} series of {{ $labels.network }} are missing while others report"

      - alert: GapmendSensorsStuck
        expr: gapmend_series{condition="stuck"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} series of {{ $labels.network }} repeat one value"

      - alert: GapmendValuesWithheld
        expr: gapmend_withheld_gaps > 0 unless network:gapmend_silence_seconds:overdue
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} open gaps of {{ $labels.network }} are not being filled"

      - alert: GapmendIntervalsTooNarrow
        expr: gapmend_selfcheck_coverage_ratio < 0.75 and gapmend_selfcheck_readings > 2000
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "The 90% intervals of {{ $labels.network }} hold only {{ $value | humanizePercentage }}"
