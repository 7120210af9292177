rule_files: [../rules/recording.yml, ../rules/alerts.yml]
group_eval_order: [crowdgauge-recording, crowdgauge-usage, crowdgauge-pipeline]
evaluation_interval: 1m

tests:
  - name: records are rejected
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="shop", outcome="counted"}'
        values: 0+800x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="shop", outcome="malformed"}'
        values: 0x10 200+200x30
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="few", outcome="counted"}'
        values: 0+1000x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="few", outcome="late"}'
        values: 0+10x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="by-design", outcome="counted"}'
        values: 0+100x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="by-design", outcome="filtered"}'
        values: 0+900x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="by-design", outcome="tombstone"}'
        values: 0+900x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="trickle", outcome="malformed"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: CrowdgaugeRecordsRejected, eval_time: 15m, exp_alerts: []}
      - alertname: CrowdgaugeRecordsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 20% of records are rejected'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugerecordsrejected

  - name: lag adds over partitions, not replicas
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x40
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="shop", outcome="counted"}'
        values: 0+6000x40
      - series: 'crowdgauge_source_lag_records{job="crowdgauge", instance="a:9750", stream="shop", topic="events", partition="0"}'
        values: 0x10 5000x30
      - series: 'crowdgauge_source_lag_records{job="crowdgauge", instance="a:9750", stream="shop", topic="events", partition="1"}'
        values: 0x10 5000x30
      - series: 'crowdgauge_source_lag_records{job="crowdgauge", instance="b:9750", stream="shop", topic="events", partition="0"}'
        values: 0x10 5000x30
      - series: 'crowdgauge_records_total{job="crowdgauge", instance="a:9750", stream="seconds-behind", outcome="counted"}'
        values: 0+600000x40
      - series: 'crowdgauge_source_lag_records{job="crowdgauge", instance="a:9750", stream="seconds-behind", topic="events", partition="0"}'
        values: 50000x40
    alert_rule_test:
      - {alertname: CrowdgaugeLagging, eval_time: 15m, exp_alerts: []}
      - alertname: CrowdgaugeLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 10k records are still to be read'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugelagging

  - name: the source is gone
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x10 0x10
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="blip"}'
        values: 1x14 0 1x5
    alert_rule_test:
      - {alertname: CrowdgaugeDisconnected, eval_time: 10m, exp_alerts: []}
      - alertname: CrowdgaugeDisconnected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, stream: shop}
            exp_annotations:
              summary: 'shop: the source cannot be read'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugedisconnected

  - name: a partition has no leader, as two replicas both say
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x30
      - series: 'crowdgauge_source_stalled{job="crowdgauge", instance="a:9750", stream="shop", topic="events", partition="2", cause="offline"}'
        values: _x10 1x20
      - series: 'crowdgauge_source_stalled{job="crowdgauge", instance="b:9750", stream="shop", topic="events", partition="2", cause="offline"}'
        values: _x10 1x20
    alert_rule_test:
      - {alertname: CrowdgaugePartitionsStalled, eval_time: 13m, exp_alerts: []}
      - alertname: CrowdgaugePartitionsStalled
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, topic: events, cause: offline}
            exp_annotations:
              summary: 'shop: 1 partitions of events cannot be read (offline)'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugepartitionsstalled

  - name: records expire unread
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x40
      - series: 'crowdgauge_source_gaps_total{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 0x10 1x30
      - series: 'crowdgauge_source_gaps_total{job="crowdgauge", instance="a:9750", stream="long-ago"}'
        values: 3x40
    alert_rule_test:
      - {alertname: CrowdgaugeRecordsLost, eval_time: 10m, exp_alerts: []}
      - alertname: CrowdgaugeRecordsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: records were gone before they could be read'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugerecordslost
      - {alertname: CrowdgaugeRecordsLost, eval_time: 30m, exp_alerts: []}

  - name: saves keep failing
    interval: 1m
    input_series:
      - series: 'crowdgauge_state_save_failures_total{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 0x10 6+6x30
      - series: 'crowdgauge_state_save_failures_total{job="crowdgauge", instance="a:9750", stream="once"}'
        values: 0x18 1x20
    alert_rule_test:
      - {alertname: CrowdgaugeStateNotSaved, eval_time: 15m, exp_alerts: []}
      - alertname: CrowdgaugeStateNotSaved
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, instance: 'a:9750'}
            exp_annotations:
              summary: 'shop: a:9750 cannot save its state'
              runbook: docs/runbook.md#crowdgaugestatenotsaved

  - name: refits stop
    interval: 1m
    input_series:
      - series: 'crowdgauge_refit_timestamp_seconds{job="crowdgauge", instance="a:9750"}'
        values: 0+60x10 600x20
      - series: 'process_start_time_seconds{job="crowdgauge", instance="a:9750"}'
        values: 0x30
      - series: 'crowdgauge_refit_timestamp_seconds{job="crowdgauge", instance="b:9750"}'
        values: 0+60x30
    alert_rule_test:
      - {alertname: CrowdgaugeEstimatesStale, eval_time: 14m, exp_alerts: []}
      - alertname: CrowdgaugeEstimatesStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: 'a:9750'}
            exp_annotations:
              summary: 'a:9750 has made no estimates for 10m 0s'
              runbook: docs/runbook.md#crowdgaugeestimatesstale

  - name: the first refit never ends
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="crowdgauge", instance="a:9750"}'
        values: 0x30
    alert_rule_test:
      - alertname: CrowdgaugeEstimatesStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: 'a:9750'}
            exp_annotations:
              summary: 'a:9750 has made no estimates for 10m 0s'
              runbook: docs/runbook.md#crowdgaugeestimatesstale

  - name: a target is down
    interval: 1m
    input_series:
      - series: 'up{job="crowdgauge", instance="a:9750"}'
        values: 1x10 0x10
      - series: 'up{job="crowdgauge", instance="b:9750"}'
        values: 1x20
    alert_rule_test:
      - {alertname: CrowdgaugeDown, eval_time: 10m, exp_alerts: []}
      - alertname: CrowdgaugeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: crowdgauge, instance: 'a:9750'}
            exp_annotations:
              summary: 'Prometheus cannot scrape a:9750'
              runbook: docs/runbook.md#crowdgaugedown

  - name: there is no target
    interval: 1m
    input_series:
      - series: 'up{job="another", instance="a:9750"}'
        values: 1x10
    alert_rule_test:
      - alertname: CrowdgaugeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: crowdgauge}
            exp_annotations:
              summary: 'Prometheus cannot scrape any crowdgauge'
              runbook: docs/runbook.md#crowdgaugedown
