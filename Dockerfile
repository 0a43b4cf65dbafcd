FROM python:3.13-slim AS base
# A container listens off loopback, so the gateway will not start without a key: set REGLETA_ADMIN_KEY.
ENV PATH=/opt/regleta/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    REGLETA_HOST=0.0.0.0 \
    REGLETA_DATA_DIR=/data \
    PORT=3001
RUN useradd --uid 10001 --user-group --create-home regleta \
    && install -d -o regleta -g regleta -m 700 /data
EXPOSE 3001
HEALTHCHECK --interval=30s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('REGLETA_PORT') or os.environ['PORT'])); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]


FROM base AS builder
WORKDIR /app
COPY requirements.lock ./
RUN python -m venv /opt/regleta \
    && /opt/regleta/bin/pip install --no-cache-dir --require-hashes --no-deps -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY gateway gateway
COPY plugins plugins
RUN pip install --no-cache-dir --no-deps .


# Mount the source over /app/gateway and /app/plugins, as config/compose.dev.yaml does.
FROM builder AS development
RUN pip install --no-cache-dir --no-deps -e .
USER 10001:10001
WORKDIR /etc/regleta
CMD ["watchfiles", "regleta serve", "/app/gateway", "/app/plugins", "/etc/regleta"]


FROM base AS production
COPY --from=builder /opt/regleta /opt/regleta
ENV REGLETA_ENV=production
USER 10001:10001
# A regleta.toml mounted here is read; without one, plugins that have only a sample are left out.
WORKDIR /etc/regleta
VOLUME /data
CMD ["regleta", "serve"]
