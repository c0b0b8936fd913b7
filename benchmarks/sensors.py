"""How soon a stockout is acted on, and what many waiting sensors cost, under a real scheduler on the stand-in.

python -m benchmarks.sensors [--only crowd|stockouts] [--sensors 200] [--seconds 30]
"""

import argparse
import json
import random
import shutil
import statistics
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from scripts.airflow_env import CHECKOUT
from tests.support.airflow import Airflow
from tests.support.compute_standin import CHANNELS, ComputeEngine
from tests.support.experiments import text_experiment
from tests.support.gcs import GcsEmulator
from tests.support.groups import cloud_settings, start_search
from tests.support.waiting import wait_until

ZONES = [f"us-central1-{letter}" for letter in "abcf"]


def crowd(airflow: Airflow, cloud: ComputeEngine, sensors: int, seconds: float) -> None:
    """Every sensor waits on a VM that is still pending, which is the state that takes the most calls."""
    airflow.kill("triggerer")
    cloud.fail_vms(None, channels=[])
    states = []
    with patch.dict("os.environ", cloud.env):
        for number in range(sensors):
            search = start_search(f"wattrun-crowd{number}", zones=[ZONES[number % len(ZONES)]], boot_timeout="1h")
            request, ledger = (part.model_dump(mode="json") for part in (search.run.request, search.ledger))
            states.append({"request": request, "ledger": ledger})
    (airflow.home / "states.json").write_text(json.dumps(states))
    delays = airflow.home / "delays"
    probe = airflow.trigger("probe", file=str(delays))
    probe.wait_for_task("probe", "deferred")
    run = airflow.trigger("crowd", file=str(airflow.home / "states.json"))
    deferred = f"{run.path}/taskInstances?state=deferred&limit=1"
    wait_until(lambda: airflow.api("GET", deferred)["total_entries"] == sensors, 1200, pause=3)

    def looks() -> Counter[str]:
        calls = cloud.calls("instanceGroupManagers.listManagedInstances")
        return Counter(call.params["instanceGroupManager"] for call in calls)

    airflow.start("triggerer")
    wait_until(lambda: len(looks()) == sensors, 180, pause=1)
    steady, calls, rounds = time.time(), len(cloud.requests), looks().total()
    time.sleep(seconds)
    calls, rounds = len(cloud.requests) - calls, (looks().total() - rounds) / sensors
    late = [tuple(map(float, line.split())) for line in delays.read_text().splitlines()]
    starting, later = ([1000 * by for at, by in late if (at > steady) == side] for side in (False, True))
    print(f"{sensors} deferred sensors, picked up all at once by a new triggerer")
    print(f"  longest loop delay while they start   {max(starting, default=0):.0f} ms")
    print(f"  longest loop delay in the next {seconds:g} s   {max(later, default=0):.0f} ms")
    print(f"  API calls a minute                    {60 * calls / seconds:,.0f}")
    print(f"  each group is looked at every         {seconds / rounds:.1f} s")


def stockouts(airflow: Airflow, cloud: ComputeEngine) -> None:
    print("Seconds from a stockout's showing, in one place only, to the next zone's insert or the task's failure")
    for channel in CHANNELS:
        *moves, failure = _run_dry(airflow, cloud, channel)
        listed = ", ".join(f"{move:.1f}" for move in moves)
        print(f"  {channel:<13} next insert {listed} (median {statistics.median(moves):.1f})   failure {failure:.1f}")


def _run_dry(airflow: Airflow, cloud: ComputeEngine, channel: str) -> list[float]:
    """Let each zone run dry in turn, at a random moment while the sensor is deferred."""
    cloud.reset()
    for zone in ZONES:
        cloud.fail_vms(zone, channels=[])
    run = airflow.trigger("dry")
    for zone in ZONES:
        # The task looks once or twice before it defers, so further looks are the trigger's.
        wait_until(lambda zone=zone: len(cloud.calls("instanceGroupManagers.listErrors", zone)) >= 3, 180)
        run.wait_for_task("wait_for_group", "deferred")
        time.sleep(random.random())
        with cloud.lock:
            cloud.clear_faults(zone)
            cloud.fail_vms(zone, channels=[channel])
    wait_until(lambda: run.tasks()["wait_for_group"] == "failed", 60, pause=2)
    failed = datetime.fromisoformat(airflow.api("GET", f"{run.path}/taskInstances/wait_for_group")["end_date"])
    acted = [*(cloud.calls("instanceGroupManagers.insert", zone)[0].at for zone in ZONES[1:]), failed.timestamp()]
    run.wait()
    return [at - cloud.first_shown[zone] for zone, at in zip(ZONES, acted, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=["crowd", "stockouts"])
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ComputeEngine() as cloud, GcsEmulator() as storage:
        airflow = Airflow(home, cloud.env | storage.env | {"PYTHONPATH": str(CHECKOUT)})
        settings = cloud_settings(storage.new_bucket(), zones=ZONES, size=1)
        airflow.add_experiment(**text_experiment(Path(home), "dry", **settings))
        shutil.copy(CHECKOUT / "benchmarks" / "sensor_load.py", airflow.dags / "load.py")
        with airflow:
            if args.only != "crowd":
                stockouts(airflow, cloud)
            if args.only != "stockouts":
                cloud.reset()
                crowd(airflow, cloud, args.sensors, args.seconds)


if __name__ == "__main__":
    main()
