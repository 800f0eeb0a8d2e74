groups:
  - name: adesn-series
    rules:
      # A page's figures, under its incident's id, so that its text can look them up.
      - record: adesn:incident_value
        expr: >-
          adesn_incident_info * ignoring (incident, incident_reason) group_left
          max without (incident, incident_reason) (adesn_y)
      - record: adesn:incident_expected
        expr: >-
          adesn_incident_info * ignoring (incident, incident_reason) group_left
          max without (incident, incident_reason) (adesn_expected)

      # Incidents that are critical or have been. A muted one has a severity of 0.
      - record: adesn:incident_paging
        expr: >-
          max without (incident_reason) (
            (adesn_incident_info and ignoring (incident, incident_reason) adesn_severity == 2)
            or (
              adesn_incident_info and ignoring (incident, incident_reason) adesn_severity == 1
              and on (incident) adesn:incident_paging
            )
          )

      # No `for`: ADESN has already decided that this is worth a page. Labels identify an alert, so
      # they leave out what may change: the reason, and which target of a session is to blame.
      - alert: AdesnAnomaly
        expr: >-
          adesn:incident_paging{session=""}
          or max without (metric) (adesn:incident_paging{session!=""})
        # A failed scrape, or a restart of ADESN, does not resolve it.
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ with printf "adesn_incident_info{incident=%q}" $labels.incident | query -}}
            {{ or (first . | label "metric") $labels.watch }}: {{ first . | label "incident_reason" }}
            {{- end }}
          reason: >-
            {{ with printf "adesn_incident_info{incident=%q}" $labels.incident | query -}}
            {{ first . | label "incident_reason" }}{{ end }}
          value: >-
            {{ with printf "adesn:incident_value{incident=%q}" $labels.incident | query -}}
            {{ first . | value | printf "%.6g" }}{{ end }}
          expected: >-
            {{ with printf "adesn:incident_expected{incident=%q}" $labels.incident | query -}}
            {{ first . | value | printf "%.6g" }}{{ end }}
          link: >-
            {{ with query "adesn_console_info" }}{{ first . | label "url" }}
            {{- else }}http://localhost:8000{{ end }}/#/incidents/{{ $labels.incident }}

      - alert: AdesnFullSoon
        expr: adesn_time_to_threshold_seconds < 4 * 3600
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.metric $labels.watch }} reaches its threshold in {{ humanizeDuration $value }}'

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

      - alert: AdesnCannotNotify
        expr: increase(adesn_notification_failures_total[2m]) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'ADESN cannot post its incidents to {{ $labels.alertmanager }}; its log says why'

      - alert: AdesnNoWorker
        expr: max(adesn_workers) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: ADESN has no worker, so no series is being trained
