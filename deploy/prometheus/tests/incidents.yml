# Incidents of users, and who pages for an incident: these rules, or the service itself.
rule_files: [../rules/recording.yml, ../rules/alerts.yml]
group_eval_order: [crowdgauge-recording, crowdgauge-usage, crowdgauge-pipeline]
evaluation_interval: 1m

tests:
  - name: each kind is one alert for all replicas, even in a partial window, and clears
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x10
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 1x10
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="heavy_user"}'
        values: _ 2 2 stale
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="b:9750", stream="shop", window="1h", kind="heavy_user"}'
        values: _ 2 2 stale
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="user_surge"}'
        values: _ _ 1 stale
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="loop"}'
        values: _x4 1 stale
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="cohort"}'
        values: _x6 1 stale
    alert_rule_test:
      - {alertname: CrowdgaugeHeavyUser, eval_time: 0m, exp_alerts: []}
      - alertname: CrowdgaugeHeavyUser
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 2 over the limit or far above their usual rate'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugeheavyuser
      - alertname: CrowdgaugeHeavyUser
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 3 over the limit or far above their usual rate'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugeheavyuser
      - {alertname: CrowdgaugeHeavyUser, eval_time: 3m, exp_alerts: []}
      - alertname: CrowdgaugeLoop
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 1 stuck in a loop'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugeloop
      - alertname: CrowdgaugeCohort
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: many alike users have arrived or surged together'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugecohort

  - name: the link uses the status_page label and escapes the stream
    interval: 1m
    input_series:
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="a&b #1/é", window="1h", kind="heavy_user", status_page="https://usage.example.com"}'
        values: 1x5
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="a&b #1/é", status_page="https://usage.example.com"}'
        values: 1x5
    alert_rule_test:
      - alertname: CrowdgaugeHeavyUser
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, stream: 'a&b #1/é'}
            exp_annotations:
              summary: 'a&b #1/é: 1 over the limit or far above their usual rate'
              page: 'https://usage.example.com/?stream=a%26b+%231%2F%C3%A9'
              runbook: docs/runbook.md#crowdgaugeheavyuser

  - name: they are silent while a replica sends the incidents, and stand in when it fails
    interval: 1m
    input_series:
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x20
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="b:9750", stream="shop"}'
        values: 1x20
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="c:9750", stream="another"}'
        values: 1x20
      - series: 'crowdgauge_alertmanager_success_timestamp_seconds{job="crowdgauge", instance="c:9750"}'
        values: 0+60x20
      - series: 'crowdgauge_alertmanager_success_timestamp_seconds{job="crowdgauge", instance="b:9750"}'
        values: 0 60 120 stale _ 300+0x15
      - series: 'crowdgauge_alertmanager_failures_total{job="crowdgauge", instance="b:9750"}'
        values: 0x5 30+30x14
      - series: 'crowdgauge_alertmanager_failures_total{job="crowdgauge", instance="c:9750"}'
        values: 0 9x19
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="heavy_user"}'
        values: 1x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="loop"}'
        values: 1x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="cohort"}'
        values: 1x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="audience_drop"}'
        values: 1x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="audience_surge"}'
        values: 1x20
      - series: 'crowdgauge_incident_open{job="crowdgauge", instance="a:9750", stream="shop", window="1h", kind="mix_change"}'
        values: 1x20
    alert_rule_test:
      - {alertname: CrowdgaugeHeavyUser, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeLoop, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeCohort, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeAudienceCollapse, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeAudienceSurge, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeSymbolMixChanged, eval_time: 4m, exp_alerts: []}
      - {alertname: CrowdgaugeHeavyUser, eval_time: 9m, exp_alerts: []}
      - {alertname: CrowdgaugeAlertsNotSent, eval_time: 9m, exp_alerts: []}
      - alertname: CrowdgaugeHeavyUser
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop}
            exp_annotations:
              summary: 'shop: 1 over the limit or far above their usual rate'
              page: 'http://a:9750/?stream=shop'
              runbook: docs/runbook.md#crowdgaugeheavyuser
      - alertname: CrowdgaugeAlertsNotSent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: 'b:9750'}
            exp_annotations:
              summary: 'b:9750 cannot send its incidents to an Alertmanager'
              runbook: docs/runbook.md#crowdgaugealertsnotsent
