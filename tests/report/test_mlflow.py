import os
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import wattrun
from tests.support.scoring import doubling, write_numbers
from tests.support.waiting import wait_until
from wattrun.report.mlflow import track


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def tracked(folder, address):
    write_numbers(folder / "in/a.parquet", range(50))
    grading = {"label": "gold", "metric": "mae"}
    settings = doubling(folder, sweep={"batch_size": [1, 8]}, evaluate=grading, track={"mlflow": address})
    return wattrun.run(settings, usd_per_hour=1).summary


@pytest.fixture
def server(tmp_path):
    """A real tracking server. The full package cannot be installed beside Airflow, so uv gives it an environment."""
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uv",
        "tool",
        "run",
        "--python",
        sys.executable,
        "--from",
        "mlflow>=3.19",
        "mlflow",
    ]
    command += ["server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | quiet, start_new_session=True)

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    try:
        wait_until(is_up, 240)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@pytest.mark.opt_in
def test_a_run_is_a_parent_with_a_child_for_each_trial_however_often_it_is_sent(tmp_path, server):
    summary = tracked(tmp_path, server)
    report = Path(summary.report_uri).read_text()
    track(summary, report, server)

    from mlflow import MlflowClient

    client = MlflowClient(server)
    runs = client.search_runs([client.get_experiment_by_name("numbers").experiment_id])
    assert sorted(run.info.run_name for run in runs) == ["batch_size=1", "batch_size=8", summary.run_id]
    parent, child = (
        next(run for run in runs if run.info.run_name == name) for name in (summary.run_id, "batch_size=8")
    )
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert (child.data.params["inference.batch_size"], child.data.metrics["mae"]) == ("8", 0)
    assert [parent.data.metrics[name] for name in ("joules", "cost_usd")] == [summary.energy.joules, summary.cost_usd]
    assert len(client.get_metric_history(child.info.run_id, "joules")) == 1
    assert Path(client.download_artifacts(parent.info.run_id, "report.html", tmp_path)).read_text() == report


def test_an_mlflow_that_is_down_leaves_the_run_green(tmp_path):
    summary = tracked(tmp_path, f"http://127.0.0.1:{free_port()}")
    assert summary.status == "success"
    assert summary.warnings[-1].startswith("The run could not be recorded in MLflow")
