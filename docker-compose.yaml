# Airflow on PostgreSQL, for one machine. docs/deployment.md shows how to write the secrets to .env.
name: wattrun

x-airflow: &airflow
  build: {context: ., target: airflow}
  init: true
  restart: unless-stopped
  environment:
    AIRFLOW__API__BASE_URL: http://127.0.0.1:${PORT:-8080}
    AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?write it to .env, as in docs/deployment.md}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?write it to .env, as in docs/deployment.md}
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?write it to .env, as in docs/deployment.md}
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "8"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/state/passwords.json
    AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL: "30"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?}@postgres:5432/airflow
    AIRFLOW__LOGGING__BASE_LOG_FOLDER: /opt/airflow/state/logs
    AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT: google-cloud-platform://
    HF_HOME: /opt/airflow/state/huggingface
    WATTRUN_STORE: /opt/airflow/state/store
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./plugins:/opt/airflow/plugins:ro
    - ./include/experiments:/opt/airflow/include/experiments:ro
    - state:/opt/airflow/state
  depends_on:
    migrate:
      condition: service_completed_successfully

x-health: &health
  interval: 30s
  timeout: 20s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?write it to .env, as in docs/deployment.md}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      interval: 5s
      # Over TCP, because the server that first fills the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]

  migrate:
    <<: *airflow
    command: airflow db migrate
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api-server:
    <<: *airflow
    command: airflow api-server
    ports:
      - 127.0.0.1:${PORT:-8080}:8080
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    depends_on:
      api-server:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

volumes:
  database:
  state:
