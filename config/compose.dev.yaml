# docker compose -f config/compose.dev.yaml up --build
#
# Runs the checkout's source, and restarts when it or config/site changes.
# It too listens off loopback and needs a key: set REGLETA_ADMIN_KEY in config/.env.
name: regleta-dev

services:
  regleta:
    extends:
      file: compose.yaml
      service: regleta
    build:
      target: development
    volumes:
      - ../gateway:/app/gateway:ro
      - ../plugins:/app/plugins:ro
    restart: "no"

volumes:
  data:
