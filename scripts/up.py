"""Airflow with the example DAGs, on this machine only. Ctrl-C stops all that it started, its VMs too."""

import argparse
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from scripts.airflow_env import CHECKOUT, SERVICES, environment

HOST = "127.0.0.1"
OWNER = "WATTRUN_UP_PID"
GRACE_SECONDS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=os.environ.get("PORT") or 8080)
    parser.add_argument("--home", type=Path, default=CHECKOUT / ".airflow/up")
    options = parser.parse_args()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    home = options.home.absolute()
    try:
        serve(home, options.port)
    except KeyboardInterrupt:
        print("Stopping Airflow.", file=sys.stderr)
    finally:
        if stop_everything() and subprocess.call([sys.executable, "-m", "scripts.give_back"], env=environment(home)):
            sys.exit("Some VMs could not be given back. They stop at their deadline.")


def serve(home: Path, port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError, OverflowError:
        sys.exit(f"Port {port} is not free. Choose another, as in: make up PORT=8081")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    passwords = home / "passwords.json"
    if not passwords.exists():
        passwords.touch(mode=0o600)
        passwords.write_text(json.dumps({"admin": secrets.token_hex(12)}))
    url = f"http://{HOST}:{port}"
    settings = {
        **environment(home),
        OWNER: str(os.getpid()),
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
    }

    def start(name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (home / f"{name}.log").open("wb") as log:
            command = [sys.executable, "-m", "airflow", name, *arguments]
            return subprocess.Popen(command, env=settings, stdout=log, stderr=log, start_new_session=True)

    print(f"Starting Airflow. Its database and logs are in {home}", flush=True)
    if start("db", "migrate").wait():
        sys.exit(f"Airflow's database could not be set up. See {home / 'db.log'}")
    services = {name: start(name, *arguments) for name, arguments in SERVICES.items()}
    announced = False
    while not (ended := [name for name, service in services.items() if service.poll() is not None]):
        if not announced and is_healthy(port):
            password = json.loads(passwords.read_text())["admin"]
            print(f"\n  Open      {url}\n  User      admin\n  Password  {password}\n\nCtrl-C stops it.", flush=True)
            announced = True
        time.sleep(0.5)
    sys.exit(f"Airflow's {ended[0]} stopped. See {home / ended[0]}.log")


def is_healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as api:
            api.request("GET", "/api/v2/monitor/health")
            health = json.load(api.getresponse())
    except OSError, ValueError:
        return False
    return all(health[part]["status"] == "healthy" for part in ("scheduler", "triggerer", "dag_processor"))


def stop_everything() -> bool:
    """Whether Airflow's services had been started."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)
    ours = started_here()
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _, slow = psutil.wait_procs(ours, GRACE_SECONDS)
    for process in {*slow, *started_here()}:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return len(ours) > 1


def started_here() -> set[psutil.Process]:
    """Local workers outlive the task that started them, so they are known by their environment."""
    marked = (p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(OWNER) == str(os.getpid()))
    return {*psutil.Process().children(recursive=True), *marked}


if __name__ == "__main__":
    main()
