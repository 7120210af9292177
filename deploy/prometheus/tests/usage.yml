# promtool test rules deploy/prometheus/tests/*.yml
#
# In each case the stream "shop" has the trouble. Every other stream is named for the reason
# why it must stay quiet.
rule_files: [../rules/recording.yml, ../rules/alerts.yml]
group_eval_order: [crowdgauge-recording, crowdgauge-usage, crowdgauge-pipeline]
evaluation_interval: 1m

tests:
  - name: traffic concentrates
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="always-so", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="partial", window="1h"}'
        values: 0x60 1x20
      - series: 'crowdgauge_pml_top_traffic_ratio{job="crowdgauge", instance="a:9750", stream="shop", window="1h", percent="1"}'
        values: 0.2x60 0.6x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 900x80
      - series: 'crowdgauge_pml_top_traffic_ratio{job="crowdgauge", instance="a:9750", stream="always-so", window="1h", percent="1"}'
        values: 0.8x80
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="always-so", window="1h"}'
        values: 900x80
      - series: 'crowdgauge_pml_top_traffic_ratio{job="crowdgauge", instance="a:9750", stream="tiny", window="1h", percent="1"}'
        values: 0.2x60 0.6x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 30x80
      - series: 'crowdgauge_pml_top_traffic_ratio{job="crowdgauge", instance="a:9750", stream="partial", window="1h", percent="1"}'
        values: 0.2x60 0.6x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="partial", window="1h"}'
        values: 900x80
    alert_rule_test:
      - {alertname: CrowdgaugeTrafficConcentrating, eval_time: 65m, exp_alerts: []}
      - alertname: CrowdgaugeTrafficConcentrating
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: the busiest 1% of users make 60% of the traffic'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugetrafficconcentrating

  - name: the audience collapses on the first day
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="halved", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="partial", window="1h"}'
        values: 0x60 1x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 1000x60 250x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="halved", window="1h"}'
        values: 1000x60 450x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 20x60 5x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="partial", window="1h"}'
        values: 1000x60 250x20
    alert_rule_test:
      - {alertname: CrowdgaugeAudienceCollapse, eval_time: 65m, exp_alerts: []}
      - alertname: CrowdgaugeAudienceCollapse
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: far fewer users than usual'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugeaudiencecollapse
      - {alertname: CrowdgaugeAudienceSurge, eval_time: 75m, exp_alerts: []}

  - name: traffic stops on the first day
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 1000x60 0x20
    alert_rule_test:
      - alertname: CrowdgaugeAudienceCollapse
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: far fewer users than usual'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugeaudiencecollapse

  - name: the audience surges on the first day
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="halved", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 1000x60 4000x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="doubled", window="1h"}'
        values: 1000x60 2200x20
      - series: 'crowdgauge_users_seen{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 20x60 60x20
    alert_rule_test:
      - {alertname: CrowdgaugeAudienceSurge, eval_time: 65m, exp_alerts: []}
      - alertname: CrowdgaugeAudienceSurge
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: far more users than usual'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugeaudiencesurge
      - {alertname: CrowdgaugeAudienceCollapse, eval_time: 75m, exp_alerts: []}

  - name: a symbol that was never seen takes over
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="drifting", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 9000x80
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="shop", window="1h", symbol="view"}'
        values: 1x60 0.5x20
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="shop", window="1h", symbol="error"}'
        values: _x61 0.5x20
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="drifting", window="1h"}'
        values: 9000x80
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="drifting", window="1h", symbol="view"}'
        values: 0.9-0.001x80
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="drifting", window="1h", symbol="error"}'
        values: 0.1+0.001x80
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 10x80
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="tiny", window="1h", symbol="view"}'
        values: 1x60 0.5x20
      - series: 'crowdgauge_mle_ratio{job="crowdgauge", instance="a:9750", stream="tiny", window="1h", symbol="error"}'
        values: _x61 0.5x20
    alert_rule_test:
      - {alertname: CrowdgaugeSymbolMixChanged, eval_time: 65m, exp_alerts: []}
      - alertname: CrowdgaugeSymbolMixChanged
        eval_time: 79m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: a fifth or more of the events have moved to other symbols'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugesymbolmixchanged

  - name: retries change the order of symbols
    interval: 1m
    input_series:
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="always-in-runs", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="only-busier", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_window_partial{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x80
      - series: 'crowdgauge_source_connected{job="crowdgauge", instance="a:9750", stream="shop"}'
        values: 1x80
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 10000x80
      - series: 'crowdgauge_burstiness{job="crowdgauge", instance="a:9750", stream="shop", window="1h"}'
        values: 1x60 40x20
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="always-in-runs", window="1h"}'
        values: 10000x80
      - series: 'crowdgauge_burstiness{job="crowdgauge", instance="a:9750", stream="always-in-runs", window="1h"}'
        values: 40x80
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="only-busier", window="1h"}'
        values: 10000x60 90000x20
      - series: 'crowdgauge_burstiness{job="crowdgauge", instance="a:9750", stream="only-busier", window="1h"}'
        values: 40x60 120x20
      - series: 'crowdgauge_window_events{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 30x80
      - series: 'crowdgauge_burstiness{job="crowdgauge", instance="a:9750", stream="tiny", window="1h"}'
        values: 0x60 3x20
    alert_rule_test:
      - {alertname: CrowdgaugeBurstinessChanged, eval_time: 63m, exp_alerts: []}
      - alertname: CrowdgaugeBurstinessChanged
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, stream: shop, window: 1h}
            exp_annotations:
              summary: 'shop: the order of symbols has changed'
              page: 'http://a:9750/?stream=shop&window=1h'
              runbook: docs/runbook.md#crowdgaugeburstinesschanged
