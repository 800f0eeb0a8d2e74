# promtool test rules deploy/prometheus/alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: a critical incident pages with its figures, as one alert whatever changes in it
    interval: 1m
    input_series:
      - series: adesn_severity{watch="load", metric="node_load1", instance="a"}
        values: 0 1 2 stale 2 1 1 1 1 0 0 0
      - series: adesn_y{watch="load", metric="node_load1", instance="a"}
        values: 1 3 9.5 stale 8x4 1x2
      - series: adesn_expected{watch="load", metric="node_load1", instance="a"}
        values: 1.25x2 stale 1.25x7
      - series: adesn_incident_info{watch="load", metric="node_load1", instance="a", incident="inc_1", incident_reason="It jumped."}
        values: _ 1 1 stale
      - series: adesn_incident_info{watch="load", metric="node_load1", instance="a", incident="inc_1", incident_reason="It stayed."}
        values: _ _ _ _ 1x4 stale
      - series: adesn_console_info{url="https://adesn.example"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 1m, alertname: AdesnAnomaly}
      - eval_time: 2m
        alertname: AdesnAnomaly
        exp_alerts: &jumped
          - exp_labels: &load {severity: critical, watch: load, metric: node_load1, instance: a, incident: inc_1}
            exp_annotations:
              summary: 'node_load1: It jumped.'
              reason: It jumped.
              value: '9.5'
              expected: '1.25'
              link: https://adesn.example/#/incidents/inc_1
      - {eval_time: 3m, alertname: AdesnAnomaly, exp_alerts: *jumped}
      - eval_time: 8m
        alertname: AdesnAnomaly
        exp_alerts:
          - exp_labels: *load
            exp_annotations:
              summary: 'node_load1: It stayed.'
              reason: It stayed.
              value: '8'
              expected: '1.25'
              link: https://adesn.example/#/incidents/inc_1
      - {eval_time: 11m, alertname: AdesnAnomaly}

  - name: warnings and muted incidents page no one, and a mute ends a page
    interval: 1m
    input_series:
      - {series: 'adesn_severity{watch="mild"}', values: 1x5}
      - {series: 'adesn_incident_info{watch="mild", incident="inc_1"}', values: 1x5}
      - {series: 'adesn_severity{watch="muted"}', values: 0x5}
      - {series: 'adesn_incident_info{watch="muted", incident="inc_2"}', values: 1x5}
      - {series: 'adesn_severity{watch="muted-later"}', values: 2 0x4}
      - {series: 'adesn_incident_info{watch="muted-later", incident="inc_3"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: AdesnAnomaly}

  - name: a session stays one alert when another of its targets is to blame
    interval: 1m
    input_series:
      - {series: 'adesn_severity{session="web", metric="cpu"}', values: 2 0}
      - {series: 'adesn_severity{session="web", metric="load"}', values: 0 2}
      - {series: 'adesn_y{session="web", metric="cpu"}', values: 90 50}
      - {series: 'adesn_y{session="web", metric="load"}', values: 1 7}
      - {series: 'adesn_expected{session="web", metric="load"}', values: 1 1}
      - series: adesn_incident_info{session="web", metric="cpu", incident="inc_1", incident_reason="It jumped."}
        values: 1 stale
      - series: adesn_incident_info{session="web", metric="load", incident="inc_1", incident_reason="It jumped."}
        values: _ 1
    alert_rule_test:
      - eval_time: 1m
        alertname: AdesnAnomaly
        exp_alerts:
          - exp_labels: {severity: critical, session: web, incident: inc_1}
            exp_annotations:
              summary: 'load: It jumped.'
              reason: It jumped.
              value: '7'
              expected: '1'
              link: http://localhost:8000/#/incidents/inc_1

  - name: a disk that will be full within four hours
    interval: 1m
    input_series:
      - series: adesn_time_to_threshold_seconds{watch="disks", metric="used", device="filling"}
        values: 14700-60x20
      - series: adesn_time_to_threshold_seconds{watch="disks", metric="used", device="burst"}
        values: 1e9x8 600 600 1e9x9
    alert_rule_test:
      - {eval_time: 10m, alertname: AdesnFullSoon}
      - eval_time: 15m
        alertname: AdesnFullSoon
        exp_alerts:
          - exp_labels: {severity: warning, watch: disks, metric: used, device: filling}
            exp_annotations: {summary: used reaches its threshold in 3h 50m 0s}

  - name: an Alertmanager that stays away, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'adesn_notification_failures_total{alertmanager="a:9093"}', values: 0+10x6}
      - {series: 'adesn_notification_failures_total{alertmanager="b:9093"}', values: 0 0 0 2x3}
    alert_rule_test:
      - eval_time: 5m
        alertname: AdesnCannotNotify
        exp_alerts:
          - exp_labels: {severity: critical, alertmanager: 'a:9093'}
            exp_annotations: {summary: 'ADESN cannot post its incidents to a:9093; its log says why'}

  - name: silence fires while it lasts, not on recovery
    interval: 1m
    input_series:
      - series: adesn_silent{watch="load", metric="node_load1"}
        values: 0 1 1 0
    alert_rule_test:
      - {eval_time: 1m, alertname: AdesnSeriesSilent}
      - eval_time: 2m
        alertname: AdesnSeriesSilent
        exp_alerts:
          - exp_labels: {severity: warning, watch: load, metric: node_load1}
            exp_annotations: {summary: node_load1 has stopped sending samples}
      - {eval_time: 3m, alertname: AdesnSeriesSilent}

  - name: a restart is not an outage, but a lost database is
    interval: 1m
    input_series:
      - series: up{job="adesn"}
        values: 1 0 1 1 1 1 1 0 0 0
      - series: adesn_watches_up{job="adesn"}
        values: 1 stale 1 0 0 0 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: AdesnDown}
      - eval_time: 5m
        alertname: AdesnDown
        exp_alerts: &down
          - exp_labels: {severity: critical, job: adesn}
            exp_annotations: {summary: 'ADESN or its database is not answering, so no series can alert'}
      - {eval_time: 9m, alertname: AdesnDown, exp_alerts: *down}

  - name: a watch with no series, one with too many, and no worker
    interval: 1m
    input_series:
      - series: adesn_watch_series{watch="typo", state="live"}
        values: 0x20
      - series: adesn_watch_series{watch="pods", state="live"}
        values: 9x20
      - series: adesn_watch_series{watch="pods", state="silent"}
        values: 0x20
      - series: adesn_samples_discarded_total{watch="pods", reason="series_limit"}
        values: 0x15 1+1x5
      - series: adesn_samples_discarded_total{watch="pods", reason="duplicate"}
        values: 0+1x20
      - series: adesn_workers
        values: 1x5 0x15
    alert_rule_test:
      - {eval_time: 10m, alertname: AdesnWatchEmpty}
      - {eval_time: 10m, alertname: AdesnWatchFull}
      - {eval_time: 10m, alertname: AdesnNoWorker}
      - eval_time: 20m
        alertname: AdesnWatchEmpty
        exp_alerts:
          - exp_labels: {severity: warning, watch: typo}
            exp_annotations: {summary: The watch typo matches no series}
      - eval_time: 20m
        alertname: AdesnWatchFull
        exp_alerts:
          - exp_labels: {severity: warning, watch: pods}
            exp_annotations: {summary: The watch pods is turning new series away; raise its max_series}
      - eval_time: 20m
        alertname: AdesnNoWorker
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'ADESN has no worker, so no series is being trained'}

  - name: a problem fires once it has lasted
    interval: 1m
    input_series:
      - series: adesn_watch_problem{watch="load", activity="samples", instance="a"}
        values: 1x11 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: AdesnWatchProblem}
      - eval_time: 11m
        alertname: AdesnWatchProblem
        exp_alerts:
          - exp_labels: {severity: warning, watch: load, activity: samples}
            exp_annotations: {summary: The watch load has a samples problem; its page says why}
      - {eval_time: 13m, alertname: AdesnWatchProblem}
