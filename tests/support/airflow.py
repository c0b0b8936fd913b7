"""A real Airflow on loopback: API server, scheduler, DAG processor and triggerer, driven through REST."""

import os
import secrets
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import requests
import yaml

from scripts.airflow_env import CHECKOUT, SERVICES, environment
from tests.support.waiting import wait_until


class Airflow:
    """Write experiments and DAG files first, then enter it. `env` adds to every service's environment."""

    def __init__(self, home, env=None):
        self.home = Path(home)
        self.store = self.home / "store"
        self.experiments = self.home / "include" / "experiments"
        self.dags = self.home / "dags"
        self.experiments.mkdir(parents=True)
        self.dags.mkdir()
        for name in ("experiments.py", "experiment_errors.py"):
            (self.dags / name).write_text((CHECKOUT / "dags" / name).read_text())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.env = environment(self.home) | {
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": "google-cloud-platform://?is_anonymous=true",
            **(env or {}),
        }
        self.processes = {}
        self.http = requests.Session()

    def add_experiment(self, **settings):
        (self.experiments / f"{settings['name']}.yaml").write_text(yaml.safe_dump(settings))

    def __enter__(self):
        try:
            subprocess.run(["airflow", "db", "migrate"], env=self.env, check=True, capture_output=True)
            for service in SERVICES:
                self.start(service)
            self.http.headers["Authorization"] = f"Bearer {wait_until(self._token, 180)}"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for service in list(self.processes):
            self.kill(service)

    def start(self, service):
        with (self.home / f"{service}.log").open("a") as log:
            command = ["airflow", service, *SERVICES[service]]
            self.processes[service] = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def kill(self, service, how=signal.SIGKILL):
        """Stop a service and, if it is killed outright, the tasks that it runs. wattrun's workers are spared."""
        process = self.processes.pop(service)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.wait(120)
        for child in children:
            with suppress(psutil.Error):
                if "wattrun.worker" not in child.cmdline():
                    os.kill(child.pid, signal.SIGKILL)

    def api(self, method, path, **body):
        for _ in range(5):
            response = self.http.request(method, f"{self.url}/api/v2/{path}", json=body or None, timeout=60)
            if response.status_code < 500:  # SQLite refuses a write that races with another service's.
                break
            time.sleep(1)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def wait_for_dag(self, dag_id):
        wait_until(lambda: self.http.get(f"{self.url}/api/v2/dags/{dag_id}/tasks", timeout=60).ok, 120)

    def trigger(self, dag_id, logical_date=None, run_id=None, **conf):
        self.wait_for_dag(dag_id)
        run = self.api("POST", f"dags/{dag_id}/dagRuns", logical_date=logical_date, dag_run_id=run_id, conf=conf)
        return Run(self, dag_id, run["dag_run_id"])

    def runs(self, dag_id):
        found = self.api("GET", f"dags/{dag_id}/dagRuns?order_by=run_after")["dag_runs"]
        return [Run(self, dag_id, run["dag_run_id"]) for run in found]

    def _token(self):
        with suppress(requests.ConnectionError):
            return self.http.get(f"{self.url}/auth/token", timeout=60).json()["access_token"]


class Run:
    def __init__(self, airflow, dag_id, run_id):
        self.airflow, self.dag_id, self.run_id = airflow, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id, '')}"

    @property
    def state(self):
        return self.airflow.api("GET", self.path)["state"]

    def tasks(self):
        """States by task id; a mapped task's go by `infer[0]`."""
        found = self.airflow.api("GET", f"{self.path}/taskInstances")["task_instances"]
        return {ti["task_id"] + (f"[{ti['map_index']}]" if ti["map_index"] >= 0 else ""): ti["state"] for ti in found}

    def wait(self, seconds=240):
        """The state in which the run ends."""
        deadline = time.monotonic() + seconds
        while (state := self.state) not in ("success", "failed"):
            assert time.monotonic() < deadline, f"{self.run_id} is still {state}: {self.tasks()}"
            time.sleep(0.5)
        return state

    def wait_for_task(self, task, *states, seconds=180):
        wait_until(lambda: self.tasks().get(task) in states, seconds, pause=0.2)

    def xcom(self, task_id, key):
        return self.airflow.api("GET", f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}")["value"]

    @property
    def summary(self):
        return self.xcom("summarize", "summary")

    def log(self, task_id):
        """All tries of the task, with its triggers' lines."""
        folder = self.airflow.home / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}" / f"task_id={task_id}"
        return "\n".join(file.read_text() for file in sorted(folder.rglob("*.log")))

    def clear(self, *task_ids):
        body = {"dag_run_id": self.run_id, "task_ids": task_ids, "include_downstream": True}
        self.airflow.api("POST", f"dags/{self.dag_id}/clearTaskInstances", dry_run=False, only_failed=False, **body)

    def clear_run(self, only_failed=False):
        """As the Clear button on the run's page does."""
        self.airflow.api("POST", f"{self.path}/clear", dry_run=False, only_failed=only_failed)

    def mark(self, state, task_id=None):
        if task_id:
            self.airflow.api("PATCH", f"{self.path}/taskInstances/{task_id}", new_state=state)
        else:
            self.airflow.api("PATCH", self.path, state=state)
