"""Run the quickstart DAG through Airflow, and print its summary."""

import datetime as dt
import os
import subprocess
import sys
from pathlib import Path

from scripts.airflow_env import CHECKOUT, environment
from wattrun.cli.console import messages, results
from wattrun.report.terminal import summary_view
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.summary import Summary

# `dags test` leaves triggers behind that a real triggerer would run, so the demo keeps a database of its own.
HOME = CHECKOUT / ".airflow" / "demo"
LATEST = HOME / "latest"


def main() -> int:
    HOME.mkdir(parents=True, exist_ok=True)
    env, log, started = environment(HOME), HOME / "demo.log", dt.datetime.now(dt.UTC)
    steps = {"Setting up Airflow's database": "db migrate", "Running the DAG quickstart": "dags test quickstart"}
    with log.open("w") as output:
        for title, command in steps.items():
            messages.print(f"{title} ...")
            if code := subprocess.call(["airflow", *command.split()], env=env, stdout=output, stderr=output):
                break
    for summary in Store(Location(env["WATTRUN_STORE"])).history("quickstart").read_all(Summary):
        if summary.finished > started:
            LATEST.unlink(missing_ok=True)
            LATEST.symlink_to(Path(summary.summary_uri).parent)
            results.print(summary_view(summary, os.path.relpath(LATEST)), *filter(None, [summary.error]), crop=False)
    messages.print(f"{'The demo failed. ' if code else ''}Airflow's log is {os.path.relpath(log)}")
    return code


if __name__ == "__main__":
    sys.exit(main())
