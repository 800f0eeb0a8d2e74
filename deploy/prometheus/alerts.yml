groups:
  - name: adesn-series
    rules:
      # No `for`: ADESN has already decided that this is rare enough to report.
      - alert: AdesnAnomaly
        expr: adesn_alert == 1
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.metric $labels.watch }} is not behaving as forecast'

      - alert: AdesnSeriesSilent
        expr: adesn_silent == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.metric $labels.watch }} has stopped sending samples'

  - name: adesn-service
    rules:
      - alert: AdesnDown
        expr: up{job="adesn"} == 0 or adesn_watches_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: ADESN or its database is not answering, so no series can alert

      - alert: AdesnWatchEmpty
        expr: max by (watch) (adesn_watch_series) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The watch {{ $labels.watch }} matches no series'

      - alert: AdesnWatchFull
        expr: sum by (watch) (increase(adesn_samples_discarded_total{reason="series_limit"}[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'The watch {{ $labels.watch }} is turning new series away; raise its max_series'

      - alert: AdesnWatchProblem
        expr: max by (watch, activity) (adesn_watch_problem{activity!="series"}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The watch {{ $labels.watch }} has a {{ $labels.activity }} problem; its page says why'

      - alert: AdesnNoWorker
        expr: max(adesn_workers) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: ADESN has no worker, so no series is being trained
