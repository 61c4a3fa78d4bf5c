# For promtool test rules. Each alert must fire for the node "bad", and not for "good".
rule_files: [../../../examples/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tdscache", instance="bad"}', values: 0x10}
      - {series: 'up{job="tdscache", instance="good"}', values: 1x10}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheDown", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_audit_differences_total{instance="bad"}', values: 0 0 1x10}
      - {series: 'tdscache_audit_differences_total{instance="good"}', values: 1x12}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheWrongAnswer", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_observed_differences_total{instance="bad"}', values: 0 0 1x10}
      - {series: 'tdscache_observed_differences_total{instance="good"}', values: 1x12}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheObservedDifference", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_unserved_requests_total{reason="probe_failed", instance="bad"}', values: 0+1x20}
      - {series: 'tdscache_unserved_requests_total{reason="probe_failed", instance="good"}', values: 0 1x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheCannotCheckFreshness", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_bypass{instance="bad"}', values: 1x70}
      - {series: 'tdscache_bypass{instance="good"}', values: 0x30 1x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheBypassLeftOn", alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_proxy_seconds_total{kind="probe", instance="bad"}', values: 0+5x130}
      - {series: 'tdscache_proxy_seconds_total{kind="probe", instance="good"}', values: 0+5x130}
      - {series: 'tdscache_backend_saved_seconds_total{instance="bad"}', values: 0+1x130}
      - {series: 'tdscache_backend_saved_seconds_total{instance="good"}', values: 0+9x130}
      - {series: 'tdscache_observe{instance="bad"}', values: 0x130}
      - {series: 'tdscache_observe{instance="good"}', values: 0x130}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheCostsMoreThanItSaves", alertstate="firing"})
        eval_time: 120m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_unserved_requests_total{reason="evicted", instance="bad"}', values: 0+20x50}
      - {series: 'tdscache_unserved_requests_total{reason="evicted", instance="good"}', values: 0+5x50}
      - {series: 'tdscache_requests_total{outcome="hit", instance="bad"}', values: 0+100x50}
      - {series: 'tdscache_requests_total{outcome="hit", instance="good"}', values: 0+100x50}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheTooSmall", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_tier_up{tier="redis", instance="bad"}', values: 0x10}
      - {series: 'tdscache_tier_up{tier="redis", instance="good"}', values: 0 0 1x8}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheTierDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_refreshes_total{outcome="failed", instance="bad"}', values: 0+1x40}
      - {series: 'tdscache_refreshes_total{outcome="failed", instance="good"}', values: 0 1x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheRefreshFailing", alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tdscache_history_rows_dropped_total{instance="bad"}', values: 0+9x20}
      - {series: 'tdscache_history_rows_dropped_total{instance="good"}', values: 9x20}
      - {series: 'tdscache_history_durable{instance="bad"}', values: 1x20}
      - {series: 'tdscache_history_durable{instance="good"}', values: 1x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TdscacheLosingHistory", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
