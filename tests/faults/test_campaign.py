"""Faults under a real scheduler and triggerer, on the Compute stand-in and the storage emulator: `make faults`."""

import signal
import time

import psutil
import pytest
from gcp_storage_emulator.server import RequestHandler

from tests.support.airflow import Airflow
from tests.support.experiments import ids_of, slow_experiment, wattrun
from tests.support.groups import PROJECT, cloud_settings
from tests.support.waiting import wait_until
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.records.plan import Plan

pytestmark = [pytest.mark.opt_in, pytest.mark.usefixtures("gcs")]

# Airflow's defaults take five minutes to notice a dead scheduler's tasks.
QUICK_TO_NOTICE = {
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "3",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEARTBEAT_SEC": "2",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "10",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, compute_standin, gcs_emulator):
    airflow = Airflow(
        home := tmp_path_factory.mktemp("airflow"), compute_standin.env | gcs_emulator.env | QUICK_TO_NOTICE
    )
    airflow.bucket = gcs_emulator.new_bucket()
    airflow.add_experiment(**slow_experiment(home, "cloud", seconds=12, **cloud_settings(airflow.bucket)))
    impatient = slow_experiment(home, "impatient", **cloud_settings(airflow.bucket))
    impatient["compute"]["boot_timeout"] = "25s"
    airflow.add_experiment(**impatient)
    with airflow:
        yield airflow


@pytest.fixture
def cloud(compute_engine):
    yield compute_engine
    assert compute_engine.left() == []


@pytest.fixture
def mid_run(airflow, cloud):
    """A run whose workers are both part of the way through."""
    return under_way(airflow, airflow.trigger("cloud"))


@pytest.fixture
def waiting(airflow, cloud):
    """A run that is deferred on VMs which are slow to come."""
    cloud.settings.start_seconds = 20
    run = airflow.trigger("cloud")
    run.wait_for_task("wait_for_group", "deferred")
    return run


def under_way(airflow, run):
    run.wait_for_task("plan", "success")
    folder = RunFolder(Location(run.xcom("plan", "return_value")["boot"]["run_uri"]))
    first = folder.plan.read(Plan).trials[0].key
    wait_until(lambda: folder.finished_shards(first) == {0, 1}, 180, pause=0.3)
    return run


def assert_green(run, seconds=300):
    assert run.wait(seconds) == "success", run.summary["error"]
    assert ids_of(run.summary) == list(range(300))
    return run.summary


def assert_red(run, cause=""):
    run.wait_for_task("summarize", "failed", seconds=400)
    assert run.wait() == "failed"
    assert run.summary["status"] == "failed"
    assert cause in run.summary["error"]


def test_a_stockout_everywhere(airflow, cloud):
    cloud.fail_vms(None)
    assert_red(airflow.trigger("cloud"), "ZONE_RESOURCE_POOL_EXHAUSTED")


def test_a_create_that_fails_after_making_its_template(airflow, cloud):
    cloud.refuse("instanceGroupManagers.insert", 403, "forbidden", "Required 'compute.instances.create' permission")
    assert_red(airflow.trigger("cloud"), "compute.instances.create")
    assert cloud.calls("instanceTemplates.insert")


def test_the_run_marked_failed_during_create(airflow, cloud):
    cloud.refuse("instanceGroupManagers.insert", 503, "backendError")
    run = airflow.trigger("cloud")
    wait_until(lambda: cloud.calls("instanceGroupManagers.insert"), 120)
    run.mark("failed")
    assert_red(run)


def test_the_deferred_task_marked_failed(waiting):
    waiting.mark("failed", "wait_for_group")
    assert_red(waiting, "wait_for_group was killed or marked as failed")


@pytest.mark.parametrize("state", ["failed", "success"])
def test_the_run_marked_while_deferred_is_red_because_rows_are_missing(waiting, state):
    waiting.mark(state)
    assert_red(waiting)


def test_the_run_marked_failed_during_inference(mid_run):
    mid_run.mark("failed")
    assert_red(mid_run)


def test_a_task_marked_failed_while_the_triggerer_is_down(airflow, waiting):
    airflow.kill("triggerer")
    waiting.mark("failed", "wait_for_group")
    airflow.start("triggerer")
    assert_red(waiting)


def test_clearing_the_deferred_task_adopts_the_group(waiting, cloud):
    waiting.clear("wait_for_group")
    assert len(assert_green(waiting)["attempts"]) == 1


def test_deleting_a_running_run_is_refused(airflow, mid_run):
    assert airflow.http.delete(f"{airflow.url}/api/v2/{mid_run.path}").status_code == 409
    assert_green(mid_run)


def test_a_paused_dag_stops_billing_and_finishes_when_unpaused(airflow, mid_run, cloud):
    airflow.api("PATCH", "dags/cloud", is_paused=True)
    try:
        wait_until(lambda: not cloud.billing(), 60)
    finally:
        airflow.api("PATCH", "dags/cloud", is_paused=False)
    assert_green(mid_run)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_the_triggerer_stopped(airflow, mid_run, how):
    airflow.kill("triggerer", how)
    airflow.start("triggerer")
    assert_green(mid_run)


def test_the_scheduler_killed_in_each_task(airflow, cloud):
    run = airflow.trigger("cloud")
    for task in ("plan", "create_group", "wait_for_group", "infer[0]", "delete_group", "summarize"):
        run.wait_for_task(task, "running", seconds=240)
        airflow.kill("scheduler")
        airflow.start("scheduler")
    assert_green(run)


def test_a_worker_killed(mid_run, cloud):
    time.sleep(1)
    psutil.Process(cloud.worker_pid(cloud.billing()[0])).kill()
    assert len(assert_green(mid_run)["energy"]["vms"]) == 3


def test_a_worker_frozen_and_woken_after_its_shards_moved(mid_run, cloud):
    time.sleep(1)
    cloud.settings.delete_seconds = 5
    frozen = psutil.Process(cloud.worker_pid(cloud.billing()[0]))
    frozen.suspend()
    wait_until(lambda: len(cloud.calls("instanceGroupManagers.deleteInstances")) == 2, 180)
    frozen.resume()
    assert assert_green(mid_run)["energy"]["phases"]["wasted"] > 0


def test_every_vm_preempted(mid_run, cloud):
    time.sleep(1)
    for vm in cloud.billing():
        cloud.preempt(vm, notice=3)
    energy = assert_green(mid_run)["energy"]
    assert len(energy["vms"]) == 4
    assert energy["phases"]["wasted"] > 0


def test_a_vm_preempted_where_there_is_no_replacement(airflow, cloud):
    run = under_way(airflow, airflow.trigger("cloud", request_rate=16))
    cloud.fail_vms(None)
    cloud.preempt(cloud.billing()[0])
    assert_green(run)
    assert "takes over from" in run.log("infer")


def test_a_vm_that_never_boots(airflow, cloud):
    cloud.never_boot(times=1)
    summary = assert_green(airflow.trigger("impatient"))
    assert [attempt["code"] for attempt in summary["attempts"]] == ["BOOT_TIMEOUT", None]


def test_max_run_time_ends_the_run_and_clearing_resumes_it(airflow, cloud):
    run = airflow.trigger("cloud", request_rate=20, max_run_time="45s")
    assert_red(run, "max_run_time")
    assert cloud.left() == []
    run.clear("infer")
    run.wait_for_task("create_group", "success")
    assert len(assert_green(run)["attempts"]) == 2


def test_the_store_failing_for_good_in_mid_run(mid_run, monkeypatch):
    monkeypatch.setattr(RequestHandler, "do_POST", lambda handler: handler.send_error(403, "The bucket is locked"))
    assert_red(mid_run)


def test_a_delete_that_fails_once(airflow, cloud):
    cloud.fail_deletes(times=1)
    assert_green(airflow.trigger("cloud"))


def test_a_delete_that_keeps_failing_is_red_and_left_to_the_reaper(airflow, cloud):
    cloud.refuse("instanceGroupManagers.delete", 403, "forbidden")
    assert_red(airflow.trigger("cloud", max_run_time="90s"), "VMs may still be billing")
    assert cloud.billing() == []
    cloud.clear_faults()
    wait_until(lambda: wattrun("reap", "--project", PROJECT).returncode == 0 and not cloud.left(), 120, pause=5)


def test_two_runs_of_one_experiment_at_once(airflow, cloud):
    first, second = airflow.trigger("cloud"), airflow.trigger("cloud")
    assert assert_green(first)["trials"][0]["output_uri"] != assert_green(second)["trials"][0]["output_uri"]
