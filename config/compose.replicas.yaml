# docker compose -f config/compose.replicas.yaml up --build
#
# Two replicas behind nginx, on PostgreSQL and Redis.
# Set REGLETA_ADMIN_KEY, POSTGRES_PASSWORD and REDIS_PASSWORD in config/.env.
name: regleta-replicas

x-replica: &replica
  extends:
    file: compose.yaml
    service: regleta
  environment:
    REGLETA_DATABASE_URL: postgresql://regleta:${POSTGRES_PASSWORD:?set it in config/.env}@postgres/regleta
    REGLETA_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in config/.env}@redis/0
    REGLETA_TRUSTED_PROXIES: &balancer ${BALANCER_NETWORK:-172.29.83}.2
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  # The image's own check, more often.
  healthcheck: { interval: 5s }

services:
  replica-1:
    <<: *replica
    ports: !reset []
    volumes:
      - data-1:/data

  replica-2:
    <<: *replica
    ports: !reset []
    volumes:
      - data-2:/data

  balancer:
    image: nginx:1.28-alpine
    networks:
      default: { ipv4_address: *balancer }
    ports:
      - 127.0.0.1:${PORT:-3001}:3001
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      replica-1: { condition: service_healthy }
      replica-2: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3001/health"]
      interval: 5s
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: regleta
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in config/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, on which the server that creates the database does not listen.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, regleta]
      interval: 5s
    restart: unless-stopped

  redis:
    image: redis:8-alpine
    # The password is in a file, as every user of the host can read a command line.
    command: [redis-server, /etc/redis.conf]
    configs:
      - { source: redis, target: /etc/redis.conf }
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in config/.env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    restart: unless-stopped

# The balancer has a fixed address, so that it alone is believed about its clients' addresses.
# If this network is taken, set BALANCER_NETWORK to the first three numbers of another.
networks:
  default:
    ipam:
      config:
        - subnet: ${BALANCER_NETWORK:-172.29.83}.0/24
          gateway: ${BALANCER_NETWORK:-172.29.83}.1
          ip_range: ${BALANCER_NETWORK:-172.29.83}.128/25

configs:
  redis:
    content: |
      # It holds nothing that must outlast a restart.
      save ""
      requirepass "${REDIS_PASSWORD:?set it in config/.env}"

volumes:
  data-1:
  data-2:
  postgres:
