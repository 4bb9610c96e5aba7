# The team's server with a PostgreSQL of its own. Settings come from .env: see .env.example.
name: hdsweep-tracking

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${PGPASSWORD:?set it in mlflow/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets a new database up, PostgreSQL already answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
      retries: 12

  mlflow:
    build: .
    init: true
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    ports:
      - ${MLFLOW_HOST:-127.0.0.1}:${MLFLOW_PORT:-5000}:5000
    environment:
      MLFLOW_HOST: 0.0.0.0 # of the container, so under Compose authentication is always on
      HDSWEEP_SERVER_URLS: ${HDSWEEP_SERVER_URLS:-http://localhost:${MLFLOW_PORT:-5000}}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?set it in mlflow/.env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?set it in mlflow/.env}
      MLFLOW_ARTIFACTS_DESTINATION: ${MLFLOW_ARTIFACTS_DESTINATION:-/artifacts}
      PGHOST: postgres
      PGUSER: mlflow
      PGDATABASE: mlflow
      PGPASSWORD: ${PGPASSWORD:?set it in mlflow/.env}
      # Passed on where they are set.
      MLFLOW_WORKERS:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    volumes:
      - artifacts:/artifacts
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 15s
      start_period: 60s

volumes:
  database:
  artifacts:
