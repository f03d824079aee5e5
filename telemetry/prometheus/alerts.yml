# Alerting rules for Ration's metrics. Add this file to rule_files in prometheus.yml.
groups:
  - name: ration
    rules:
      - alert: RationThrottled
        expr: |
          sum by (job, api) (rate(ration_throttled_total[5m]))
            / sum by (job, api) (rate(ration_sent_total[5m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.api }} refuses {{ $value | humanizePercentage }} of the calls for its rate limit'

      - alert: RationQuotaLow
        expr: min by (job, api, bucket, quota) (ration_quota_remaining / ration_quota_limit) < 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.api }} has {{ $value | humanizePercentage }} of a quota left'

      - alert: RationQuotaRunningOut
        expr: sum by (job, api) (ration_alerts{kind="running_out"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'A quota of {{ $labels.api }} is on course to run out before it resets'

      - alert: RationLongWait
        expr: max by (job, api) (ration_oldest_wait_seconds) > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'A call to {{ $labels.api }} has waited {{ $value | humanizeDuration }} for quota'

      - alert: RationRefusing
        expr: sum by (job, api) (rate(ration_requests_total{outcome="refused"}[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'Requests to {{ $labels.api }} fail because the wait for quota is too long'
