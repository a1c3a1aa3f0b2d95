# Example rules for Prometheus: fit the limits to your needs. See operating.md.
groups:
  - name: walsift
    rules:
      # The file outlasts the process, and all other values then stand still.
      - alert: WalsiftIsNotRunning
        expr: time() - walsift_updated_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: walsift on {{ $labels.instance }} has stopped writing its metrics.

      - alert: WalsiftHasFailed
        expr: walsift_errors_total{database=""} > 0
        labels: {severity: critical}
        annotations:
          summary: walsift on {{ $labels.instance }} has ended with an error, which its log names.

      - alert: WalsiftLags
        expr: walsift_lag_seconds > 300 and walsift_backup_bytes_to_load == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The copy {{ $labels.database }} is {{ $value | humanizeDuration }} behind.

      # The lag is 0 then. An idle server is silent too, so give such a one a heartbeat.
      - alert: WalsiftArchiveIsSilent
        expr: walsift_archive_silence_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: No WAL has arrived for {{ $value | humanizeDuration }}. Check pg_stat_archiver.

      - alert: WalsiftDatabaseIsDown
        expr: walsift_database_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The database {{ $labels.database }} is not replayed. `walsift status` says why.

      - alert: WalsiftTableIsSetAside
        expr: walsift_table_set_aside == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The table {{ $labels.table }} {{ $labels.database }} is stale until a backup can supply it.

      - alert: WalsiftCannotReachClickHouse
        expr: increase(walsift_load_retries_total[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests to ClickHouse keep failing, and batches pile up on disk.

      - alert: WalsiftLacksValues
        expr: increase(walsift_unknown_values_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some values of {{ $labels.database }} are unknown, and named in `_unknown`.
