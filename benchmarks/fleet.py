"""Racing zones, a slow VM and a long sweep on the Compute Engine stand-in, through the command line and the DAG."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.airflow import Airflow
from tests.support.compute_standin import ComputeEngine
from tests.support.experiments import ids_of, run_summary, text_experiment, write_experiment
from tests.support.gcs import GcsEmulator
from tests.support.groups import cloud_settings
from tests.support.paced import paced_experiment
from wattrun.compute.cores import usable_cores
from wattrun.steps.planning.shares import read_receipts
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.records.plan import Plan

ZONES = ["us-central1-a", "us-central1-b", "europe-west4-a", "us-east1-b"]
STOCKOUT_SECONDS = 10
SHARDS, SHARD_ROWS, SHARD_SECONDS = 32, 1024, 6

Run = Callable[[str], dict[str, Any]]


def experiments(home: Path, bucket: str) -> list[dict[str, Any]]:
    pace = SHARD_SECONDS * usable_cores() / SHARD_ROWS
    races = [cloud_settings(bucket, size=1, zones=ZONES, parallel_zones=lanes) for lanes in (1, 4)]
    trials = {"compare": {f"trial {number}": {} for number in range(1, 11)}}
    return [
        *(text_experiment(home, f"race{one['compute']['parallel_zones']}", **one) for one in races),
        paced_experiment(home, "slow", SHARDS * SHARD_ROWS, pace, 4 * pace, **cloud_settings(bucket, size=4)),
        paced_experiment(home, "sweep", SHARD_ROWS, pace / 1.1, pace, **cloud_settings(bucket, size=2), **trials),
    ]


def racing(run: Run, cloud: ComputeEngine) -> None:
    seconds = {}
    for lanes in (1, 4):
        for zone in ZONES[:3]:
            cloud.fail_vms(zone, after=STOCKOUT_SECONDS)
        folder = RunFolder(Location(run(f"race{lanes}")["summary_uri"]).parent)
        [[receipt]] = read_receipts(folder, folder.plan.read(Plan)).values()
        asked = [call.at for call in cloud.calls("instanceGroupManagers.insert")]
        seconds[lanes] = receipt.started - asked[0]
        if lanes == 1:
            gaps = [then - cloud.first_shown[zone] for zone, then in zip(ZONES, asked[1:], strict=False)]
            print(f"  From a stockout to asking the next zone: {min(gaps):.1f} to {max(gaps):.1f} s")
        assert not cloud.left()
        cloud.reset()
    print(f"  A VM works after {seconds[1]:.1f} s with one zone at a time, and {seconds[4]:.1f} s with four")


def slow_vm(run: Run) -> None:
    summary, ideal = run("slow"), SHARDS * SHARD_SECONDS / 3.25
    assert ids_of(summary) == list(range(SHARDS * SHARD_ROWS))
    print(f"  One VM of four at a quarter of the speed: {summary['trials'][0]['seconds'] / ideal:.2f} times the ideal")


def long_sweep(run: Run) -> None:
    seconds = [trial["seconds"] for trial in run("sweep")["trials"]]
    print(f"  Ten identical trials on two unequal VMs: {min(seconds):.2f} to {max(seconds):.2f} s", flush=True)


def main() -> None:
    os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
    with tempfile.TemporaryDirectory() as scratch, ComputeEngine() as cloud, GcsEmulator() as storage:
        os.environ.update(cloud.env | storage.env)
        home, airflow = Path(scratch), Airflow(scratch)
        for settings in experiments(home, storage.new_bucket()):
            airflow.add_experiment(**settings)
            write_experiment(home, settings)

        def through_the_dag(name: str) -> dict[str, Any]:
            run = airflow.trigger(name)
            assert run.wait(600) == "success"
            return dict(run.summary)

        def measure(title: str, run: Run) -> None:
            print(title)
            cloud.reset()
            for claim in home.glob("*/first"):
                claim.unlink()
            racing(run, cloud)
            slow_vm(run)
            long_sweep(run)

        measure("The command line", lambda name: run_summary(home / f"{name}.yaml"))
        with airflow:
            measure("The DAG", through_the_dag)
