# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ration_sent_total{job="j",api="refusing"}', values: '0+100x20'}
      - {series: 'ration_throttled_total{job="j",api="refusing"}', values: '0+10x20'}
      - {series: 'ration_sent_total{job="j",api="calm"}', values: '0+100x20'}
      - {series: 'ration_throttled_total{job="j",api="calm"}', values: '0+1x20'}
      - {series: 'ration_quota_limit{job="j",api="low",quota="q"}', values: '100x20'}
      - {series: 'ration_quota_remaining{job="j",api="low",quota="q"}', values: '10x20'}
    alert_rule_test:
      - eval_time: 15m
        alertname: RationThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: j, api: refusing}
            exp_annotations: {summary: refusing refuses 10% of the calls for its rate limit}
      - eval_time: 15m
        alertname: RationQuotaLow
        exp_alerts:
          - exp_labels: {severity: warning, job: j, api: low, quota: q}
            exp_annotations: {summary: low has 10% of a quota left}
