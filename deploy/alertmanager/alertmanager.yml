# Alerts show on http://localhost:9093. To be told of them, give the receiver a way to reach you.
route:
  receiver: on-call
  # One message for all the series of a watch that go wrong together.
  group_by: [alertname, watch, session]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h

receivers:
  - name: on-call
    # webhook_configs:
    #   - url: https://chat.example.com/hooks/alerts
    # slack_configs:
    #   - api_url_file: /run/secrets/slack_url
    #     send_resolved: true
    #     text: '{{ range .Alerts }}{{ .Annotations.summary }} {{ .Annotations.link }}{{ "\n" }}{{ end }}'
