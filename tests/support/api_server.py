"""Airflow's real API server on loopback, with DAGs whose runs are given summaries through its REST API."""

import json
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import httpx
from tenacity import retry, stop_after_delay, wait_fixed

from scripts.airflow_env import CHECKOUT, environment
from tests.support.summaries import timeline
from wattrun.report.render import render_report
from wattrun.steps.naming import run_key
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Location

JWT_SECRET = secrets.token_hex(64)
DAGS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

for name in ("reviews", "secret", "guarded"):
    with DAG(name):
        EmptyOperator(task_id="plan")
        EmptyOperator(task_id="summarize")
        EmptyOperator(task_id="second.summarize")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def client(url, user=None, password="password"):
    session = httpx.Client(base_url=url, trust_env=False, timeout=60)
    if user:
        login = session.post("/auth/token", json={"username": user, "password": password}).raise_for_status()
        session.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
    return session


@contextmanager
def api_server(home, env=None):
    """Yields its address, which has a path, as behind a proxy. The users are `admin`, `viewer` and `outsider`."""
    (home / "dags").mkdir()
    (home / "dags/dags.py").write_text(DAGS)
    (home / "passwords.json").write_text(json.dumps(dict.fromkeys(["admin", "viewer", "outsider"], "password")))
    port = free_port()
    url = f"http://127.0.0.1:{port}/airflow"
    settings = environment(home) | {
        "PYTHONPATH": str(CHECKOUT),
        "AIRFLOW__API_AUTH__JWT_SECRET": JWT_SECRET,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__DAGS_FOLDER": str(home / "dags"),
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.support.access.GuardedAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer,outsider:viewer",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "AIRFLOW__SCHEDULER__ALLOWED_RUN_ID_PATTERN": ".*",
        **(env or {}),
    }
    airflow = [sys.executable, "-m", "airflow"]
    with (home / "server.log").open("w") as log:
        for command in (["db", "migrate"], ["dags", "reserialize"]):
            subprocess.run(airflow + command, env=settings, stdout=log, stderr=log, check=True)
        with subprocess.Popen(
            [*airflow, "api-server", "--apps", "core"], env=settings, stdout=log, stderr=log
        ) as server:
            try:
                retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)(client)(url, "admin").close()
                yield url
            finally:
                server.terminate()


def add_run(admin, dag_id, run_id, values):
    """`values` is what each task pushed under the key `summary`."""
    runs = f"/api/v2/dags/{dag_id}/dagRuns"
    admin.post(runs, json={"dag_run_id": run_id, "logical_date": None}).raise_for_status()
    for task, value in {"plan": "2026-12-01", **values}.items():
        entries = f"{runs}/{quote(run_id, safe='')}/taskInstances/{task}/xcomEntries"
        admin.post(entries, json={"key": "date" if task == "plan" else "summary", "value": value}).raise_for_status()


def publish(admin, dag_id, run, **others):
    add_run(admin, dag_id, run.run_id, {"summarize": run.model_dump(mode="json"), **others})


def stored(store, run, started_by="reviews/plan", number=1, timelines=None):
    """Keep a summary and its report as a run does. `started_by` is a plan task or `cli`."""
    store, key = Store(Location(str(store))), run_key(run.run_id, started_by)
    folder = RunFolder(store.folders(run.experiment, key) / str(number))
    run = run.model_copy(update={"summary_uri": folder.summary.uri, "report_uri": folder.report.uri})
    folder.summary.write(run)
    (store.history(run.experiment) / f"{key}.{number}.json").write(run)
    folder.report.write_bytes(render_report(run, timelines or [timeline(f"vm-of-{run.experiment}")]).encode())
    return run
