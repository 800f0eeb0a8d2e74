# ADESN's settings for the compose profile `monitoring`. docs/watches.md lists every option.

# Asked for each new series' past, and for the watches that have a `query`.
prometheus_url: http://prometheus:9090

# Critical incidents are posted here, each with a link that starts with `external_url`.
alertmanager_url: http://alertmanager:9093
external_url: http://localhost:8000

watches:
  # A short step, so that an empty Prometheus shows a forecast after four minutes.
  - name: cpu-busy
    query: 100 * (1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[15s])))
    step_seconds: 5
    min_history: 48
    direction: up
    min_deviation: 20
    valid_max: 100

  # 11,520 steps of 15 s are two days, enough to learn a daily cycle.
  - name: load
    selector: node_load1
    step_seconds: 15
    min_history: 60
    history: 11520
    direction: up
    min_deviation: 1

  - name: memory
    selector: node_memory_MemAvailable_bytes
    step_seconds: 15
    min_history: 60
    history: 11520
    direction: down
    min_deviation: 500000000

  # Counters, so the rows are bytes a second.
  - name: traffic
    selector: '{__name__=~"node_network_(receive|transmit)_bytes_total|node_disk_(read|written)_bytes_total", device!="lo"}'
    step_seconds: 15
    min_history: 60
    history: 11520
    min_deviation: 10000000
