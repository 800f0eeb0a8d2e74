global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
  # ADESN posts this alert itself. Leave this out if it has no `alertmanager_url`.
  alert_relabel_configs:
    - source_labels: [alertname]
      regex: AdesnAnomaly
      action: drop

scrape_configs:
  - job_name: node
    static_configs:
      - targets: [node-exporter:9100]

  - job_name: adesn
    # Keeps the `job` and `instance` of the series that each forecast is about.
    honor_labels: true
    authorization:
      credentials_file: /run/secrets/adesn_key
    static_configs:
      - targets: [adesn:8000]

remote_write:
  - url: http://adesn:8000/api/v1/write
    authorization:
      credentials_file: /run/secrets/adesn_key
    # ADESN ignores what no watch matches, so this only saves traffic.
    write_relabel_configs:
      - source_labels: [job]
        regex: adesn
        action: drop
