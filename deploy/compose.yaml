# A whole stack on one machine, with a simulated game. See docs/operations.md.
#   deploy/make-secrets
#   docker compose --file deploy/compose.yaml up --build

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-playstyle: &playstyle
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]

services:
  kafka:
    <<: *confined
    image: apache/kafka:${KAFKA_VERSION:-4.4.0} # The default is for a volume whose .env names no release.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Kafka's defaults for these need three brokers, and transactions hang without them.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 20s
      timeout: 20s
      start_period: 2m

  playstyle:
    <<: *playstyle
    command: [run]
    environment:
      PLAYSTYLE_KAFKA_BROKERS: kafka:19092 # Not an option, so that `exec playstyle playstyle forget` has it too.
      PLAYSTYLE_HTTP_WRITE_TOKEN: ${PLAYSTYLE_HTTP_WRITE_TOKEN:?run deploy/make-secrets}
      PLAYSTYLE_HTTP_READ_TOKEN: ${PLAYSTYLE_HTTP_READ_TOKEN:?run deploy/make-secrets}
      PLAYSTYLE_HTTP_ADMIN_TOKEN: ${PLAYSTYLE_HTTP_ADMIN_TOKEN:?run deploy/make-secrets}
    ports: ["127.0.0.1:${HTTP_PORT:-8000}:8000"]
    volumes: ["playstyle:/data"]
    stop_grace_period: 2m
    depends_on:
      kafka: {condition: service_healthy}

  simulator:
    <<: *playstyle
    command: [simulate, --live, --users, "2000", --active, "500", --kafka, "kafka:19092"]
    healthcheck: {disable: true}
    depends_on:
      playstyle: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    # Prometheus takes a token from a file only.
    entrypoint: [sh, -c, 'umask 077 && printenv READ_TOKEN >/tmp/read-token && exec prometheus "$$@"', --]
    command: [--config.file=/etc/playstyle/prometheus.yml, --storage.tsdb.path=/prometheus]
    environment:
      READ_TOKEN: ${PLAYSTYLE_HTTP_READ_TOKEN:?run deploy/make-secrets}
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./prometheus:/etc/playstyle:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-secrets}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/playstyle/dashboards/health.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/playstyle/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

volumes:
  kafka:
  playstyle:
  prometheus:
  grafana:
