# docker compose -f config/compose.yaml up --build
#
# In a container the gateway listens off loopback, so it needs a key.
# Copy config/.env.example to config/.env and set REGLETA_ADMIN_KEY there.
name: regleta

services:
  regleta:
    build:
      context: ..
      target: production
    env_file:
      - path: .env
        required: false
    environment:
      REGLETA_ADMIN_KEY: ${REGLETA_ADMIN_KEY:?a gateway in a container needs a key. Copy config/.env.example to config/.env and set it there}
      # PORT chooses the published port; the one inside stays put.
      REGLETA_PORT: 3001
    ports:
      - 127.0.0.1:${PORT:-3001}:3001
    volumes:
      - data:/data
      - ./site:/etc/regleta:ro
    init: true
    restart: unless-stopped
    # The gateway takes up to 10 s to finish its calls, and Docker's default would kill it just then.
    stop_grace_period: 15s

volumes:
  data:
