# Prometheus alert rules for tdscache. List this file under rule_files, and name the scrape job tdscache.
groups:
  - name: tdscache
    rules:
      - alert: TdscacheDown
        expr: up{job="tdscache"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: "If the proxy has stopped, its clients cannot reach the database. Otherwise check the scrape's token."

      - alert: TdscacheWrongAnswer
        expr: increase(tdscache_audit_differences_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "An audit on {{ $labels.instance }} found a hit that differed from the backend's answer."
          description: "A change source missed a write, and the proxy has stopped using it. The log names the tables."

      - alert: TdscacheObservedDifference
        expr: increase(tdscache_observed_differences_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Under --observe, a hit on {{ $labels.instance }} would have differed from the backend's answer."
          description: "No client got it. The log names the query. Find the cause before you start serving."

      - alert: TdscacheCannotCheckFreshness
        expr: sum without (reason) (increase(tdscache_unserved_requests_total{reason=~"probe_failed|no_change_source"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} relays queries because it cannot tell whether their tables have changed."
          description: "The monitor login may have lost its password or a grant. Run tdscache check."

      - alert: TdscacheBypassLeftOn
        expr: tdscache_bypass == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has served nothing from the cache for an hour."
          description: "If the incident is over, press Resume on its status page."

      # The floor of a minute in each hour keeps a nearly idle proxy quiet.
      - alert: TdscacheCostsMoreThanItSaves
        expr: |
          sum without (kind) (increase(tdscache_proxy_seconds_total[1h])) - increase(tdscache_backend_saved_seconds_total[1h]) > 60
          and tdscache_observe == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} spends more backend time on its own requests than its hits save."
          description: "See What to change on its status page, or queryinsights.result_cache_advice."

      - alert: TdscacheTooSmall
        expr: |
          sum without (reason) (increase(tdscache_unserved_requests_total{reason=~"evicted|cache_full"}[30m]))
          / sum without (outcome) (increase(tdscache_requests_total{outcome=~"hit|miss"}[30m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, more than one cacheable query in ten misses for lack of room."
          description: "Raise --memory-size or --disk-size."

      - alert: TdscacheTierDown
        expr: tdscache_tier_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.tier }} tier."
          description: "Queries are still answered, but the nodes share no results or invalidations until it is back."

      - alert: TdscacheRefreshFailing
        expr: increase(tdscache_refreshes_total{outcome="failed"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Refreshes keep failing on {{ $labels.instance }}."
          description: "The first reader after a change waits for the backend. The status page has the last error."

      - alert: TdscacheLosingHistory
        expr: increase(tdscache_history_rows_dropped_total[15m]) > 0 or tdscache_history_durable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not saving all of its query history."
          description: "Queries are not affected. Check the data folder's free space and permissions."
