"""Faults in `wattrun run` on real local workers. These are quick enough for `make test`."""

import json
import resource
import signal
import subprocess
import threading
import time

import pytest

from tests.support.experiments import (
    WATTRUN,
    ids_of,
    run_summary,
    slow_experiment,
    start,
    text_experiment,
    workers,
    write_experiment,
)
from tests.support.waiting import wait_until
from wattrun.compute.local import LocalBackend
from wattrun.errors import WattrunError
from wattrun.spec.load import load_experiment
from wattrun.spec.values import yesterday
from wattrun.steps.experiment import run_experiment
from wattrun.steps.workers import health


def receipts(folder):
    return {file: file.read_text() for file in folder.glob("store/**/receipts/*.json")}


def wait_until_mid_shard(folder):
    wait_until(lambda: len(receipts(folder)) >= 2, 60)
    time.sleep(0.7)


@pytest.fixture
def file(tmp_path):
    yield write_experiment(tmp_path, slow_experiment(tmp_path))
    assert not workers(tmp_path)


def test_killing_one_of_two_workers_still_ends_green_and_redoes_no_finished_shard(tmp_path, file):
    run = start("run", file, "--json")
    wait_until_mid_shard(tmp_path)
    before = receipts(tmp_path)
    workers(tmp_path)[0].kill()
    summary = json.loads(run.communicate()[0])
    assert (run.returncode, ids_of(summary)) == (0, list(range(300)))
    assert before.items() <= receipts(tmp_path).items()
    assert summary["energy"]["phases"]["wasted"] > 0


def test_a_frozen_worker_that_wakes_after_its_shards_moved_doubles_no_row(tmp_path, file, monkeypatch):
    def refuse(*_):
        raise WattrunError("The VM cannot be removed.")

    def freeze_then_wake():
        wait_until_mid_shard(tmp_path)
        (frozen := workers(tmp_path)[0]).suspend()
        wait_until(lambda: list(tmp_path.glob("store/**/orders/*/*-002.json")))
        frozen.resume()

    release = LocalBackend.release
    monkeypatch.setattr(health, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(LocalBackend, "replace", refuse)
    monkeypatch.setattr(LocalBackend, "release", lambda self, group, vms: len(vms) > 1 and release(self, group, vms))
    threading.Thread(target=freeze_then_wake).start()
    summary = run_experiment(load_experiment(file), "frozen", yesterday(), lambda *_: None).model_dump()
    assert (summary["status"], ids_of(summary)) == ("success", list(range(300)))
    assert summary["energy"]["phases"]["wasted"] > 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_an_interrupted_run_stops_its_workers_and_can_be_resumed(tmp_path, file, how):
    run = start("run", file, "--json", "--run-id", "mine")
    wait_until_mid_shard(tmp_path)
    run.send_signal(how)
    summary = json.loads(run.communicate()[0])
    assert (run.returncode, summary["status"], summary["error"]) == (1, "failed", "The run was interrupted.")
    assert not workers(tmp_path)
    assert ids_of(run_summary(file, "--run-id", "mine")) == list(range(300))


def test_after_kill_9_the_workers_stop_at_max_run_time(tmp_path, file):
    run = start("run", file, "--set", "max_run_time=10s", "--set", "request_rate=1")
    wait_until(lambda: list(tmp_path.glob("store/**/orders/*/*.json")), 60)
    run.kill()
    run.communicate()
    assert len(workers(tmp_path)) == 2
    wait_until(lambda: not workers(tmp_path), 12)


@pytest.mark.opt_in
def test_after_kill_9_the_workers_finish_their_orders_and_leave(tmp_path, file):
    run = start("run", file)
    wait_until_mid_shard(tmp_path)
    run.kill()
    run.communicate()
    wait_until(lambda: not workers(tmp_path), 45)
    assert len(receipts(tmp_path)) == 6


def test_a_store_that_fills_in_mid_write_is_red_holds_no_torn_file_and_resumes(tmp_path):
    file = write_experiment(tmp_path, text_experiment(tmp_path, rows=40_000))
    run_summary(file, "--set", "max_length=8")  # Stages the code and the model, which would not fit later.

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = subprocess.run([WATTRUN, "run", file, "--json", "--run-id", "mine"], capture_output=True, preexec_fn=fill_up)
    summary = json.loads(full.stdout)
    assert (full.returncode, summary["trials"][0]["rows"]) == (1, 0)
    assert "File too large" in summary["error"]
    assert not list(tmp_path.glob("store/texts/runs/mine*/**/output/*"))
    assert ids_of(run_summary(file, "--run-id", "mine")) == list(range(40_000))
    assert not workers(tmp_path)
