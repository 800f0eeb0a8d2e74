# promtool test rules deploy/prometheus/alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: an anomaly fires at once, and ends with its incident
    interval: 1m
    input_series:
      - series: adesn_alert{watch="load", metric="node_load1", instance="a"}
        values: 0 0 1 1 0
      - series: adesn_alert{watch="cpu-busy"}
        values: 0 0 0 1 0
    alert_rule_test:
      - {eval_time: 1m, alertname: AdesnAnomaly}
      - eval_time: 3m
        alertname: AdesnAnomaly
        exp_alerts:
          - exp_labels: {severity: warning, watch: load, metric: node_load1, instance: a}
            exp_annotations: {summary: node_load1 is not behaving as forecast}
          - exp_labels: {severity: warning, watch: cpu-busy}
            exp_annotations: {summary: cpu-busy is not behaving as forecast}
      - {eval_time: 4m, alertname: AdesnAnomaly}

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
