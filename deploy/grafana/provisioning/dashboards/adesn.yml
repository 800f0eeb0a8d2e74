apiVersion: 1
providers:
  - name: ADESN
    type: file
    options:
      path: /etc/grafana/dashboards
