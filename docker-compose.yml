# docker compose up                                  PostgreSQL, the API and a worker
# COMPOSE_PROFILES=monitoring docker compose up      also Prometheus, Alertmanager, node-exporter and Grafana
#
# Nothing here has a default password. See docs/container.md.
name: adesn

x-adesn: &adesn
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  ADESN_DATABASE_URL: postgresql://adesn@/adesn?host=/run/postgresql
  # Its watches need Prometheus, so it is read only along with that profile.
  ADESN_CONFIG: ${COMPOSE_PROFILES:+/etc/adesn/adesn.yml}

services:
  # No network at all. It is reached through a socket, by the services that mount that volume.
  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    network_mode: none
    command: [postgres, -c, listen_addresses=]
    shm_size: 256mb
    environment:
      POSTGRES_USER: adesn
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      # On a first start the entry point runs a temporary server, before it becomes the real one.
      test: [CMD-SHELL, grep -qx postgres /proc/1/comm && pg_isready --username adesn]
      interval: 2s
      retries: 60

  # Makes a key of the stream scope once, which is the one that Prometheus uses.
  stream-key:
    <<: *adesn
    user: root
    network_mode: none
    entrypoint: [sh, -ec]
    command:
      - >-
        test -s /run/secrets/adesn_key ||
        python -c 'import secrets; print(secrets.token_urlsafe(32))' > /run/secrets/adesn_key
    volumes:
      - stream-key:/run/secrets
    healthcheck:
      disable: true

  adesn:
    <<: *adesn
    restart: unless-stopped
    command: [serve, --workers, "0"]
    ports:
      - 127.0.0.1:8000:8000
    environment:
      <<: *settings
      # If this is unset, the server makes a key: docker compose exec adesn cat /data/api-key
      ADESN_API_KEY: ${ADESN_API_KEY:-}
      ADESN_STREAM_KEY_FILE: /run/secrets/adesn_key
    volumes:
      - data:/data
      - postgres-socket:/run/postgresql
      - stream-key:/run/secrets:ro
      - ./deploy/adesn.yml:/etc/adesn/adesn.yml:ro
    depends_on:
      postgres:
        condition: service_healthy
      stream-key:
        condition: service_completed_successfully

  worker:
    <<: *adesn
    restart: unless-stopped
    command: [worker]
    environment: *settings
    volumes:
      - data:/data
      - postgres-socket:/run/postgresql
      - ./deploy/adesn.yml:/etc/adesn/adesn.yml:ro
    # It serves no HTTP. The API's metric `adesn_workers` counts those that are alive.
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - prometheus:/prometheus
      - stream-key:/run/secrets:ro
      - ./deploy/prometheus:/etc/prometheus:ro
    depends_on:
      stream-key:
        condition: service_completed_successfully

  alertmanager:
    profiles: [monitoring]
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - alertmanager:/alertmanager
      - ./deploy/alertmanager:/etc/alertmanager:ro

  node-exporter:
    profiles: [monitoring]
    image: prom/node-exporter:v1.9.1
    restart: unless-stopped

  # Has no account to sign in to. Visitors can look and change nothing.
  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/adesn.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  alertmanager:
  data:
  postgres:
  postgres-socket:
  prometheus:
  stream-key:
