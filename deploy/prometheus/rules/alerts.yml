# Needs recording.yml, and a scrape job named crowdgauge.
#
# `page` links to a target that serves the stream. It starts with the target's status_page label,
# or with http:// and its address if it has none.
groups:
  - name: crowdgauge-usage
    rules:
      # The alerts on incidents have no `for`, since the service waits for evidence before it opens
      # one. They stay silent while it sends its incidents to Alertmanager itself, with the names.
      - alert: CrowdgaugeHeavyUser
        expr: sum by (stream) (kind:crowdgauge_user_incidents:max{kind=~"heavy_user|user_surge"})
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: {{ $value }} over the limit or far above their usual rate'
          page: &page >-
            {{ with printf "crowdgauge_source_connected{stream=%q}" $labels.stream | query -}}
            {{ with . | sortByLabel "instance" | first -}}
            {{ or .Labels.status_page (print "http://" .Labels.instance) -}}
            {{ end }}{{ end -}}
            /?stream={{ urlquery $labels.stream -}}
            {{ with $labels.window }}&window={{ urlquery . }}{{ end -}}
            {{ with $labels.group }}&group={{ urlquery . }}{{ end }}
          runbook: docs/runbook.md#crowdgaugeheavyuser

      - alert: CrowdgaugeLoop
        expr: sum by (stream) (kind:crowdgauge_user_incidents:max{kind="loop"})
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: {{ $value }} stuck in a loop'
          page: *page
          runbook: docs/runbook.md#crowdgaugeloop

      - alert: CrowdgaugeCohort
        expr: sum by (stream) (kind:crowdgauge_user_incidents:max{kind="cohort"})
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: many alike users have arrived or surged together'
          page: *page
          runbook: docs/runbook.md#crowdgaugecohort

      - alert: CrowdgaugeTrafficConcentrating
        expr: |
          window:crowdgauge_top_percent_traffic_ratio:avg
            > window:crowdgauge_top_percent_traffic_ratio:usual + 0.25
          and window:crowdgauge_users_seen:max >= 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.stream }}: the busiest 1% of users make {{ humanizePercentage $value }} of
            the traffic
          page: *page
          runbook: docs/runbook.md#crowdgaugetrafficconcentrating

      - alert: CrowdgaugeAudienceCollapse
        expr: |
          max without (kind) (kind:crowdgauge_incident_open:max{kind="audience_drop"})
          or window:crowdgauge_first_week_collapse:bool
            and window:crowdgauge_first_week_collapse:bool offset 10m
        labels: {severity: '{{ if $labels.group }}warning{{ else }}critical{{ end }}'}
        annotations:
          summary: >-
            {{ $labels.stream }}: far fewer users than usual{{ with $labels.group }} in {{ . }}{{ end }}
          page: *page
          runbook: docs/runbook.md#crowdgaugeaudiencecollapse

      - alert: CrowdgaugeAudienceSurge
        expr: |
          max without (kind) (kind:crowdgauge_incident_open:max{kind="audience_surge"})
          or window:crowdgauge_first_week_surge:bool
            and window:crowdgauge_first_week_surge:bool offset 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.stream }}: far more users than usual{{ with $labels.group }} in {{ . }}{{ end }}
          page: *page
          runbook: docs/runbook.md#crowdgaugeaudiencesurge

      - alert: CrowdgaugeSymbolMixChanged
        expr: |
          max without (kind) (kind:crowdgauge_incident_open:max{kind="mix_change"})
          or window:crowdgauge_first_week_mix_change:bool
            and window:crowdgauge_first_week_mix_change:bool offset 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.stream }}: a fifth or more of the events have moved to other symbols
          page: *page
          runbook: docs/runbook.md#crowdgaugesymbolmixchanged

      # Real traffic always comes in runs, so this is about a change, both large and significant.
      - alert: CrowdgaugeBurstinessChanged
        expr: |
          abs(window:crowdgauge_symbol_correlation:avg - window:crowdgauge_symbol_correlation:usual)
            > clamp_min(6 / sqrt(window:crowdgauge_events:max), 0.15)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: the order of symbols has changed'
          page: *page
          runbook: docs/runbook.md#crowdgaugeburstinesschanged

  - name: crowdgauge-pipeline
    rules:
      - alert: CrowdgaugeRecordsRejected
        expr: |
          max by (stream) (
            instance:crowdgauge_records_rejected:rate5m / instance:crowdgauge_records:rate5m > 0.05
            and instance:crowdgauge_records_rejected:rate5m * 300 >= 10)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: {{ humanizePercentage $value }} of records are rejected'
          page: *page
          runbook: docs/runbook.md#crowdgaugerecordsrejected

      # More than a minute's reading behind.
      - alert: CrowdgaugeLagging
        expr: |
          stream:crowdgauge_source_lag_records:sum
            > clamp_min(60 * max by (stream) (instance:crowdgauge_records:rate5m), 1000)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: {{ humanize $value }} records are still to be read'
          page: *page
          runbook: docs/runbook.md#crowdgaugelagging

      - alert: CrowdgaugeDisconnected
        expr: min by (stream) (crowdgauge_source_connected{job="crowdgauge"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.stream }}: the source cannot be read'
          page: *page
          runbook: docs/runbook.md#crowdgaugedisconnected

      # Longer than most transactions, since each of those holds its partitions until it ends.
      - alert: CrowdgaugePartitionsStalled
        expr: |
          count by (stream, topic, cause) (
            max by (stream, topic, partition, cause) (crowdgauge_source_stalled{job="crowdgauge"}))
          unless on (stream) crowdgauge_source_connected{job="crowdgauge"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.stream }}: {{ $value }} partitions of {{ $labels.topic }} cannot be read
            ({{ $labels.cause }})
          page: *page
          runbook: docs/runbook.md#crowdgaugepartitionsstalled

      - alert: CrowdgaugeRecordsLost
        expr: max by (stream) (increase(crowdgauge_source_gaps_total{job="crowdgauge"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: records were gone before they could be read'
          page: *page
          runbook: docs/runbook.md#crowdgaugerecordslost

      - alert: CrowdgaugeStateNotSaved
        expr: |
          max by (instance, stream) (
            increase(crowdgauge_state_save_failures_total{job="crowdgauge"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.stream }}: {{ $labels.instance }} cannot save its state'
          runbook: docs/runbook.md#crowdgaugestatenotsaved

      - alert: CrowdgaugeAlertsNotSent
        expr: |
          max by (instance) (
            increase(crowdgauge_alertmanager_failures_total{job="crowdgauge"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot send its incidents to an Alertmanager'
          runbook: docs/runbook.md#crowdgaugealertsnotsent

      # Until its first refit ends, a process has only its start time.
      - alert: CrowdgaugeEstimatesStale
        expr: |
          time() - max by (instance) (
            crowdgauge_refit_timestamp_seconds{job="crowdgauge"}
            or process_start_time_seconds{job="crowdgauge"}) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has made no estimates for {{ humanizeDuration $value }}'
          runbook: docs/runbook.md#crowdgaugeestimatesstale

      - alert: CrowdgaugeDown
        expr: max by (job, instance) (up{job="crowdgauge"}) == 0 or absent(up{job="crowdgauge"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Prometheus cannot scrape {{ or $labels.instance "any crowdgauge" }}'
          runbook: docs/runbook.md#crowdgaugedown
