"""Compute Engine DAGs under a real scheduler and triggerer, on the stand-in and the storage emulator."""

import shutil

import pytest

from scripts.airflow_env import CHECKOUT
from tests.support.airflow import Airflow
from tests.support.compute_standin.errors import stockout
from tests.support.groups import PROJECT, ZONE_A, ZONE_B, ZONE_EU, cloud_settings
from tests.support.paced import assert_fleet_of_eight, assert_stopped_as_hung, hanging_experiment, paced_experiment
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.xdist_group("gce"),
    pytest.mark.timeout(600),
    pytest.mark.usefixtures("gcs"),
]

OPERATION_DAG = """
from airflow.sdk import DAG
from wattrun.airflow import ZoneOperationSensor

with DAG("operation", params={"link": ""}):
    ZoneOperationSensor(task_id="wait", operation="{{ params.link }}", retries=2)
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, compute_standin, gcs_emulator):
    airflow = Airflow(home := tmp_path_factory.mktemp("airflow"), compute_standin.env | gcs_emulator.env)
    cloud = cloud_settings(gcs_emulator.new_bucket(), size=8, zones=[ZONE_A, ZONE_B, ZONE_EU])
    airflow.add_experiment(**paced_experiment(home, "cloud", 8000, 0.04, 0.04, **cloud))
    airflow.add_experiment(
        **hanging_experiment(home, "hung", **cloud_settings(cloud["store"], size=1, stall_timeout="10s"))
    )
    (airflow.dags / "operation.py").write_text(OPERATION_DAG)
    for name in ("own_gpu_job.py", "reaper.py"):
        shutil.copy(CHECKOUT / "dags" / name, airflow.dags)
    with airflow:
        yield airflow


def test_zones_that_supply_three_none_and_five_make_a_fleet_of_eight(airflow, compute_engine):
    compute_engine.fail_vms(ZONE_A, room=3)
    compute_engine.fail_vms(ZONE_B)
    run = airflow.trigger("cloud")
    assert run.wait(500) == "success"
    assert_fleet_of_eight(run.summary, compute_engine)


def test_a_hung_model_ends_the_run_red_and_names_its_shard(airflow, compute_engine):
    run = airflow.trigger("hung")
    assert run.wait(400) == "failed"
    assert_stopped_as_hung(run.summary, compute_engine)


def test_the_hand_written_example_gets_its_vm_and_gives_it_back(airflow, compute_engine):
    compute_engine.fail_vms(ZONE_A)
    run = airflow.trigger("own_gpu_job", project=PROJECT)
    assert run.wait() == "success"
    assert f"is running in {ZONE_B}" in run.log("use")
    assert compute_engine.left() == []


def test_with_no_room_anywhere_the_example_is_red_and_still_cleans_up(airflow, compute_engine):
    compute_engine.fail_vms(None)
    run = airflow.trigger("own_gpu_job", project=PROJECT)
    assert run.wait() == "failed"
    assert (run.tasks()["wait"], run.tasks()["delete"]) == ("failed", "success")
    assert all(words in run.log("wait") for words in ("No capacity for 1 x g2-standard-4", ZONE_EU))
    assert compute_engine.left() == []


def test_a_deferred_operation_sensor_fails_without_using_its_retries(airflow, compute_engine):
    name = compute_engine.start_operation(PROJECT, ZONE_A)
    run = airflow.trigger("operation", link=f"projects/{PROJECT}/zones/{ZONE_A}/operations/{name}")
    run.wait_for_task("wait", "deferred")
    compute_engine.end_operation(name, stockout())
    assert run.wait(60) == "failed"
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in run.log("wait")


def test_the_reaper_runs_unasked_and_is_green(airflow):
    airflow.wait_for_dag("wattrun_reaper")
    assert wait_until(lambda: airflow.runs("wattrun_reaper"), 60)[0].wait() == "success"
