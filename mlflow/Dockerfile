FROM python:3.14-slim

# Pinned, because another MLflow refuses the database until that has been upgraded.
ARG MLFLOW_VERSION=3.19.0
RUN pip install --no-cache-dir "mlflow[auth]==${MLFLOW_VERSION}" boto3 psycopg2-binary

RUN useradd --create-home --uid 1000 mlflow && install -d -o mlflow -m 700 /artifacts
COPY --chown=1000 auth.ini start /opt/server/
USER 1000
WORKDIR /home/mlflow
EXPOSE 5000
CMD ["/opt/server/start"]
