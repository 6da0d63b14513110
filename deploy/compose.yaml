# One node, with its data in a volume. docs/installing.md says how to make the .env file beside this one.
name: queuebridge

services:
  queuebridge:
    build: ..
    environment:
      QUEUEBRIDGE_ACCESS_KEY_ID: ${QUEUEBRIDGE_ACCESS_KEY_ID:-admin}
      QUEUEBRIDGE_SECRET_ACCESS_KEY: ${QUEUEBRIDGE_SECRET_ACCESS_KEY:?set it in deploy/.env}
    # Turn on TLS before you publish it beyond this machine.
    ports: ["127.0.0.1:4566:4566"]
    volumes: ["data:/var/lib/queuebridge"]
    init: true
    restart: unless-stopped
    # The server gives running work 25 seconds.
    stop_grace_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
