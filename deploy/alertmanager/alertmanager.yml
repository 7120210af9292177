route:
  receiver: on-call
  group_by: [alertname, stream]  # a stream's windows and groups share one notification
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # From crowdgauge --alertmanager: each culprit's alerts go together, and at once.
    - matchers: ['user != ""']
      group_by: [stream, user]
      group_wait: 1s
      group_interval: 1m

receivers:
  # As it stands, alerts show only in Alertmanager. Add your own integration, such as:
  #   webhook_configs:
  #     - url: https://hooks.example.com/crowdgauge
  - name: on-call

# A cause silences its effects.
inhibit_rules:
  - source_matchers: ['alertname = CrowdgaugeManyHeavyUsers']
    target_matchers: ['alertname =~ "Crowdgauge(HeavyUser|Loop)"']
    equal: [stream]
  - source_matchers: ['alertname = CrowdgaugeHeavyUser']
    target_matchers: ['alertname = CrowdgaugeLoop']
    equal: [stream, user]
  - source_matchers: ['alertname =~ "Crowdgauge(HeavyUser|Loop|Cohort)"']
    target_matchers: ['alertname =~ "Crowdgauge(TrafficConcentrating|SymbolMixChanged|BurstinessChanged)"']
    equal: [stream]
  - source_matchers: ['alertname =~ "Crowdgauge(ManyHeavyUsers|Cohort)"']
    target_matchers: ['alertname = CrowdgaugeAudienceSurge']
    equal: [stream]
  - source_matchers: ['alertname =~ "Crowdgauge(Disconnected|RecordsRejected)"']
    target_matchers: ['alertname =~ "Crowdgauge(AudienceCollapse|SymbolMixChanged)"']
    equal: [stream]
  # After an outage of Alertmanager, Prometheus's stand-in may briefly fire beside the incident.
  - source_matchers: ['incident != ""']
    target_matchers: ['incident = ""']
    equal: [alertname, stream, group]
