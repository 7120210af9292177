# Replicas each serve the whole stream's figures, so instances are folded with max or avg, never
# summed. A name that ends in "usual" is the median of the last six hours.
groups:
  - name: crowdgauge-recording
    rules:
      # Every alert on the crowd as a whole goes through this: full, current windows of whole streams only.
      # Remove group="" to alert on each group as well.
      - record: instance:crowdgauge_window_watched:bool
        expr: |
          1 - (crowdgauge_window_partial{job="crowdgauge", group=""} == 0)
          unless crowdgauge_window_old == 1

      - record: window:crowdgauge_events:max
        expr: |
          max by (stream, window, group) (
            crowdgauge_window_events and instance:crowdgauge_window_watched:bool)

      - record: window:crowdgauge_users_seen:max
        expr: |
          max by (stream, window, group) (
            crowdgauge_users_seen and instance:crowdgauge_window_watched:bool)
      - record: window:crowdgauge_users_seen:usual
        expr: quantile_over_time(0.5, window:crowdgauge_users_seen:max[6h])

      # Streams whose incidents reach Alertmanager from some replica. The range bridges a restart.
      - record: stream:crowdgauge_sends_alerts:max
        expr: |
          max by (stream) (
            crowdgauge_source_connected{job="crowdgauge"} and on (job, instance)
            max_over_time(crowdgauge_alertmanager_success_timestamp_seconds[5m]) > time() - 300)

      # These need no full window, since a user who is over the limit in a part of it is so anyway.
      - record: kind:crowdgauge_user_incidents:max
        expr: |
          max by (stream, kind) (
            crowdgauge_incident_open{job="crowdgauge", kind=~"heavy_user|user_surge|loop|cohort"})
          unless on (stream) stream:crowdgauge_sends_alerts:max
      # What the service's own history has found, in the stream or in one of its groups.
      - record: kind:crowdgauge_incident_open:max
        expr: |
          max by (stream, window, group, kind) (
            crowdgauge_incident_open
            and on (job, instance, stream, window) instance:crowdgauge_window_watched:bool)
          unless on (stream) stream:crowdgauge_sends_alerts:max
      # Until history knows this time of the week it opens no incident, and blunter rules stand in.
      - record: stream:crowdgauge_judged:max
        expr: max by (stream) (crowdgauge_window_judged{job="crowdgauge"} == 1)

      # From the second day, the usual users tell the daily cycle, though not yet the weekend.
      - record: window:crowdgauge_usual_users:max
        expr: |
          max by (stream, window, group) (
            clamp_min(crowdgauge_usual_users{job="crowdgauge", bound="value"}, 1))
      - record: window:crowdgauge_users_over_usual:ratio
        expr: window:crowdgauge_users_seen:max / window:crowdgauge_usual_users:max
      # The users to expect, at the level of the last six hours.
      - record: window:crowdgauge_first_week_users:expected
        expr: |
          (window:crowdgauge_usual_users:max
              * quantile_over_time(0.5, window:crowdgauge_users_over_usual:ratio[6h])
            or window:crowdgauge_users_seen:usual)
          unless on (stream) stream:crowdgauge_judged:max
      # A factor of three, and two deviations of chance, keep a weekend at half from passing for a
      # fault. Nor is a return to the usual one, or what also happened at this time yesterday.
      - record: window:crowdgauge_first_week_collapse:bool
        expr: |
          (window:crowdgauge_users_seen:max + 2 * sqrt(window:crowdgauge_users_seen:max)
            < bool window:crowdgauge_first_week_users:expected / 3) == 1
          and window:crowdgauge_first_week_users:expected >= 50
          unless window:crowdgauge_users_over_usual:ratio > 0.5
          unless window:crowdgauge_users_seen:max > 0.6 * window:crowdgauge_users_seen:max offset 1d
      - record: window:crowdgauge_first_week_surge:bool
        expr: |
          (window:crowdgauge_users_seen:max - 2 * sqrt(window:crowdgauge_users_seen:max)
            > bool window:crowdgauge_first_week_users:expected * 3) == 1
          and window:crowdgauge_users_seen:max >= 100
          unless window:crowdgauge_users_over_usual:ratio < 2
          unless window:crowdgauge_users_seen:max < 1.7 * window:crowdgauge_users_seen:max offset 1d

      - record: window:crowdgauge_top_percent_traffic_ratio:avg
        expr: |
          avg by (stream, window, group) (
            crowdgauge_pml_top_traffic_ratio{percent="1"}
            and ignoring (percent) instance:crowdgauge_window_watched:bool)
      - record: window:crowdgauge_top_percent_traffic_ratio:usual
        expr: quantile_over_time(0.5, window:crowdgauge_top_percent_traffic_ratio:avg[6h])

      - record: symbol:crowdgauge_mle_ratio:avg
        expr: |
          avg by (stream, window, group, symbol) (
            crowdgauge_mle_ratio and ignoring (symbol) instance:crowdgauge_window_watched:bool)
      - record: window:crowdgauge_symbols:count
        expr: count by (stream, window, group) (symbol:crowdgauge_mle_ratio:avg)
      # The share of events that would have to change symbol to restore the mean mix of the last
      # three hours. A symbol's share is 0 whenever it has no series.
      - record: window:crowdgauge_symbol_mix:shift
        expr: |
          sum by (stream, window, group) (clamp_min(
            symbol:crowdgauge_mle_ratio:avg
            - sum_over_time(symbol:crowdgauge_mle_ratio:avg[3h])
              / ignoring (symbol) group_left count_over_time(window:crowdgauge_symbols:count[3h]),
            0))
      # The root is more than twice the shift that sampling alone gives on average.
      - record: window:crowdgauge_first_week_mix_change:bool
        expr: |
          (window:crowdgauge_symbol_mix:shift
            > bool 0.2 + sqrt(window:crowdgauge_symbols:count / window:crowdgauge_events:max)) == 1
          unless on (stream) stream:crowdgauge_judged:max

      # A z-score grows with the root of the traffic. Divided by that, it is a correlation between
      # neighbouring symbols, which can be compared between busy and quiet hours.
      - record: window:crowdgauge_symbol_correlation:avg
        expr: |
          avg by (stream, window, group) (
            crowdgauge_burstiness / sqrt(crowdgauge_window_events > 0)
            and instance:crowdgauge_window_watched:bool)
      - record: window:crowdgauge_symbol_correlation:usual
        expr: quantile_over_time(0.5, window:crowdgauge_symbol_correlation:avg[6h])

      - record: instance:crowdgauge_records:rate5m
        expr: sum without (outcome) (rate(crowdgauge_records_total{job="crowdgauge"}[5m]))
      # Tombstones are how a compacted topic deletes, not a fault.
      - record: instance:crowdgauge_records_rejected:rate5m
        expr: |
          sum without (outcome) (rate(
            crowdgauge_records_total{job="crowdgauge", outcome!~"counted|filtered|tombstone"}[5m]))

      - record: stream:crowdgauge_source_lag_records:sum
        expr: |
          sum by (stream) (
            max by (stream, topic, partition) (crowdgauge_source_lag_records{job="crowdgauge"}))
