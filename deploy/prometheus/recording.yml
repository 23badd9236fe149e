groups:
  - name: playstyle-recording
    rules:
      - record: job_outcome:playstyle_events:rate5m
        expr: sum by (job, outcome) (rate(playstyle_events_total[5m]))

      - record: job:playstyle_events:rate5m
        expr: sum by (job) (job_outcome:playstyle_events:rate5m)

      - record: job:playstyle_rejected_per_event:ratio_rate5m
        expr: |
          sum by (job) (job_outcome:playstyle_events:rate5m{outcome="rejected"})
          / job:playstyle_events:rate5m

      - record: job:playstyle_unknown_actions_per_event:ratio_rate5m
        expr: |
          sum by (job) (rate(playstyle_unknown_actions_total[5m]))
          / sum by (job) (job_outcome:playstyle_events:rate5m{outcome="accepted"})

      - record: job:playstyle_overflow_actions_per_event:ratio_rate5m
        expr: |
          sum by (job) (rate(playstyle_overflow_actions_total[5m]))
          / sum by (job) (job_outcome:playstyle_events:rate5m{outcome="accepted"})

      - record: job:playstyle_lag_records:sum
        expr: sum by (job) (playstyle_lag_records)

      - record: job:playstyle_freshness_seconds:p99_rate5m
        expr: histogram_quantile(0.99, sum by (job, le) (rate(playstyle_freshness_seconds_bucket[5m])))

      - record: job_route:playstyle_http_request_duration_seconds:p99_rate5m
        expr: |
          histogram_quantile(
            0.99, sum by (job, route, le) (rate(playstyle_http_request_duration_seconds_bucket[5m]))
          )

      # Probes and scrapes are left out: a probe's 503 is an answer, and they would dilute the rest.
      - record: job_status:playstyle_http_requests:rate5m
        expr: |
          sum by (job, status) (
            rate(playstyle_http_request_duration_seconds_count{route!~"check_health|check_readiness|get_metrics"}[5m])
          )

      - record: job:playstyle_http_errors_per_request:ratio_rate5m
        expr: |
          (
            sum by (job) (job_status:playstyle_http_requests:rate5m{status=~"5.."})
            or 0 * sum by (job) (job_status:playstyle_http_requests:rate5m)
          )
          / sum by (job) (job_status:playstyle_http_requests:rate5m)

      # One series a strategy, with one name, even while processes differ over a new model or a new name.
      - record: job_strategy_name:playstyle_strategy_share_ratio:max
        expr: topk by (job, strategy) (1, max by (job, strategy, name) (playstyle_strategy_share_ratio))

      - record: job_family_name:playstyle_family_share_ratio:max
        expr: topk by (job, family) (1, max by (job, family, name) (playstyle_family_share_ratio))
