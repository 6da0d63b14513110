# Three nodes on one PostgreSQL. docs/installing.md says how to make the .env file beside this one.
name: queuebridge-cluster

x-environment: &environment
  QUEUEBRIDGE_ACCESS_KEY_ID: ${QUEUEBRIDGE_ACCESS_KEY_ID:-admin}
  QUEUEBRIDGE_SECRET_ACCESS_KEY: ${QUEUEBRIDGE_SECRET_ACCESS_KEY:?set it in deploy/.env}
  # Given, because a key that the nodes made would go with their containers.
  QUEUEBRIDGE_SECRETS_KEY: ${QUEUEBRIDGE_SECRETS_KEY:?set it in deploy/.env}
  QUEUEBRIDGE_STORE: postgres://queuebridge:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/queuebridge

x-node: &node
  build: ..
  depends_on:
    postgres:
      condition: service_healthy
  networks: [default, database]
  init: true
  restart: unless-stopped
  # The server gives running work 25 seconds.
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Turn on TLS before you publish a port beyond this machine.
services:
  node-1:
    <<: *node
    environment: {<<: *environment, QUEUEBRIDGE_ADVERTISE: "node-1:4566"}
    ports: ["127.0.0.1:4566:4566"]
  node-2:
    <<: *node
    environment: {<<: *environment, QUEUEBRIDGE_ADVERTISE: "node-2:4566"}
    ports: ["127.0.0.1:4567:4566"]
  node-3:
    <<: *node
    environment: {<<: *environment, QUEUEBRIDGE_ADVERTISE: "node-3:4566"}
    ports: ["127.0.0.1:4568:4566"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: queuebridge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    networks: [database]
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the image's first start answers on the socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=queuebridge]
      interval: 2s
      start_period: 60s

networks:
  # Whoever can write to the database can join the cluster.
  database:
    internal: true

volumes:
  database:
