# One Kafka node and any number of workers:  docker compose up --build --scale worker=2
name: gapmend

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Programs on this machine come in through HOST, and the workers through INTERNAL.
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Else a topic that a producer brings about would drop history with old timestamps at once.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092 >/dev/null
      interval: 15s
      timeout: 15s
      start_period: 60s

  worker:
    build: .
    restart: unless-stopped
    init: true
    # A worker drains and writes a checkpoint before it ends.
    stop_grace_period: 2m
    depends_on:
      kafka:
        condition: service_healthy
    ports:
      # Each worker gets one of these for its dashboard; `docker compose ps` says which.
      - "127.0.0.1:6066-6073:6066"
    environment:
      GAPMEND_BROKER: kafka:19092
    volumes:
      # Unnamed, so that each worker has its own. The changelog restores one that is lost.
      - /data
      # - ./gapmend.toml:/home/gapmend/gapmend.toml:ro
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:6066/healthz")
      interval: 15s
      timeout: 5s
      start_period: 120s

volumes:
  kafka:
