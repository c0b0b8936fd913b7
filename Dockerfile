FROM python:3.14-slim AS base
# onnxruntime loads scikit-learn's text pipelines only where this locale exists. C.utf8 changes letter case alike.
RUN ln -s C.utf8 /usr/lib/locale/en_US.utf8


# The `wattrun` command without Airflow, for KubernetesPodOperator: docker build --target command .
FROM base AS command

COPY pyproject.toml README.md LICENSE NOTICE requirements.txt /tmp/wattrun/
COPY plugins /tmp/wattrun/plugins
RUN pip install --no-cache-dir --constraint /tmp/wattrun/requirements.txt '/tmp/wattrun[gce,cpu]'

RUN useradd --uid 1000 --create-home wattrun
USER 1000
WORKDIR /home/wattrun
COPY include/experiments experiments
ENTRYPOINT ["wattrun"]


# The image behind docker-compose.yaml, which mounts wattrun itself as Airflow's plugins folder.
FROM base AS airflow

COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt apache-airflow-providers-postgres

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --home-dir /opt/airflow --create-home airflow \
    && install --directory --owner airflow /opt/airflow/include /opt/airflow/state
USER airflow
WORKDIR /opt/airflow
ENV AIRFLOW_HOME=/opt/airflow

COPY --chown=airflow scripts/quickstart_data.py scripts/
RUN python scripts/quickstart_data.py
