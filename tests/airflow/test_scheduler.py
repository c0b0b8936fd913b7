"""Experiments under a real scheduler and triggerer. All that runs by default shares this one, since it is costly."""

import datetime as dt
import json
from pathlib import Path

import pytest

from tests.support.airflow import Airflow
from tests.support.experiments import ids_of, slow_experiment, text_experiment, workers, write_experiment
from tests.support.groups import ZONE_A, ZONE_B, cloud_settings
from tests.support.models import failing_text_model, make_texts, write_parquet, write_texts
from tests.support.waiting import wait_until
from wattrun.spec.values import yesterday
from wattrun.store.location import Location

pytestmark = [pytest.mark.xdist_group("scheduler"), pytest.mark.timeout(600)]

OWN_DAG = """
from airflow.sdk import DAG, Asset, task
from wattrun.airflow import ExperimentTaskGroup

with DAG("own", params={{"size": 1}}):
    group = ExperimentTaskGroup({file!r}, overrides={{"size": "{{{{ params.size }}}}"}}, deferrable=False)

    @task
    def after(ti):
        return ti.xcom_pull("inner.summarize")["trials"][0]["rows"]

    group >> after()

with DAG("listener", schedule=[Asset("wattrun.inner")]):

    @task
    def heard(triggering_asset_events):
        return [event.extra["rows"] for events in triggering_asset_events.values() for event in events]

    heard()
"""

READER_DAG = """
import pyarrow.parquet as pq
from airflow.sdk import DAG, Asset, task

with DAG("reader", schedule=[Asset({address!r})]):

    @task
    def read(triggering_asset_events):
        [[event]] = triggering_asset_events.values()
        return sorted(pq.read_table(event.extra["published_uri"])["id"].to_pylist())

    read()
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, compute_standin, gcs_emulator):
    airflow = Airflow(home := tmp_path_factory.mktemp("airflow"), compute_standin.env | gcs_emulator.env)
    airflow.add_experiment(**text_experiment(home, "good", rows=3000))
    airflow.add_experiment(**slow_experiment(home, "slow", seconds=15))

    poisoned = text_experiment(home, "poisoned", model=failing_text_model, output=f"{home}/never", compute={"size": 1})
    write_parquet(Path(poisoned["data"]["uri"]), {"id": range(3000), "text": [*make_texts(2999), "poison"]})
    airflow.add_experiment(**poisoned)

    for day, rows in {"2026-11-01": 1, "2026-11-02": 2, "2026-11-04": 4, "2026-11-05": 5, str(yesterday()): 9}.items():
        write_texts(home / f"days/{day}/texts.parquet", rows)
    daily = {"schedule": "@daily", "start_date": "2026-11-01", "data": {"uri": f"{home}/days/{{date}}/*.parquet"}}
    airflow.add_experiment(**text_experiment(home, "daily", **daily, compute={"size": 1}))

    output = {"uri": f"{home}/published/{{date}}/", "incremental": True}
    airflow.add_experiment(**text_experiment(home, "nightly", output=output, compute={"size": 1}))
    (airflow.dags / "reader.py").write_text(READER_DAG.format(address=f"{home}/published"))

    machines = {name: {"machine_types": [f"n2-standard-{cores}"]} for name, cores in {"big": 8, "small": 4}.items()}
    cloud = cloud_settings(gcs_emulator.new_bucket(), size=1)
    airflow.add_experiment(**text_experiment(home, "machines", compare=machines, **cloud))

    (airflow.experiments / "broken.yaml").write_text("name: broken\nmodle: x\n")
    (airflow.dags / "own.py").write_text(
        OWN_DAG.format(file=str(write_experiment(home, text_experiment(home, "inner"))))
    )
    with airflow:
        yield airflow


def test_a_scheduled_run_reads_the_day_that_has_just_ended(airflow):
    airflow.wait_for_dag("daily")
    [run] = wait_until(lambda: airflow.runs("daily"), 60)
    assert run.wait() == "success"
    assert (run.summary["date"], ids_of(run.summary)) == (str(yesterday()), list(range(9)))


def test_a_trigger_with_params_and_no_date_is_green_with_its_summary_in_xcom(airflow):
    run = airflow.trigger("good", batch_size=7)
    assert run.wait() == "success"
    summary = run.xcom("summarize", "return_value")
    assert summary == json.loads(Path(summary["summary_uri"]).read_text())
    assert summary["settings"]["inference"]["batch_size"] == 7
    assert ids_of(summary) == list(range(3000))
    assert run.tasks()["infer[1]"] == "success"
    assert "1,500 of 1,500 rows done" in run.log("infer")
    assert not workers(airflow.store / "good")


def test_failed_inference_is_red_says_why_and_leaves_no_process(airflow):
    run = airflow.trigger("poisoned")
    assert run.wait() == "failed"
    assert run.summary["status"] == "failed"
    assert "max_rejected_rows" in run.summary["error"]
    assert run.tasks()["delete_group"] == "success"
    assert not workers(airflow.store / "poisoned")
    assert airflow.api("GET", "assets/events?source_dag_id=poisoned")["asset_events"] == []
    assert not (airflow.home / "never").exists()


def test_a_second_dag_reads_what_is_published_also_when_nothing_is_new(airflow):
    airflow.wait_for_dag("reader")
    runs = []
    for day in ("2026-11-01", "2026-11-02"):
        runs.append(run := airflow.trigger("nightly", date=day))
        assert run.wait() == "success"
        assert run.summary["published_uri"] == f"{airflow.home}/published/{day}"
        [reader] = wait_until(lambda: airflow.runs("reader")[len(runs) - 1 :], 60)
        assert (reader.wait(), reader.xcom("read", "return_value")) == ("success", list(range(300)))
    [trial] = run.summary["trials"]
    assert (trial["rows"], trial["reused_rows"], run.summary["attempts"]) == (0, 300, [])
    assert run.tasks()["create_group"] == "skipped"


def test_machines_run_side_by_side_and_one_without_capacity_is_marked(airflow, compute_engine, gcs):
    compute_engine.fail_vms(None, machine_type="n2-standard-8")
    compute_engine.fail_vms(ZONE_A, after=3)
    run = airflow.trigger("machines")
    assert run.wait() == "success"

    summary, tasks = run.summary, run.tasks()
    assert (tasks["machine_1.wait_for_group"], tasks["machine_2.infer[0]"]) == ("failed", "success")
    assert (summary["status"], [trial["status"] for trial in summary["trials"]]) == ("partial", ["failed", "ok"])
    assert summary["machines"][0]["error"].startswith("No capacity for 1 x n2-standard-8.")
    assert [(attempt["zone"], attempt["code"]) for attempt in summary["attempts"][2:]] == [
        (ZONE_A, "ZONE_RESOURCE_POOL_EXHAUSTED"),
        (ZONE_B, None),
    ]
    assert json.loads(Location(summary["summary_uri"]).read_bytes()) == summary
    assert ids_of(summary, 1) == list(range(300))
    assert compute_engine.left() == []

    links = airflow.api("GET", f"{run.path}/taskInstances/machine_2.wait_for_group/links")["extra_links"]
    assert any(f"instanceGroups/details/{ZONE_B}/wattrun-machines-" in link for link in links.values())
    assert "google_metadata_script_runner" in run.log("machine_2.wait_for_group")


def test_a_misspelt_param_fails_in_plan_with_a_near_miss(airflow):
    run = airflow.trigger("good", batchsize=7)
    assert run.wait() == "failed"
    assert run.summary["error"] == "batchsize is not a param of this DAG. Did you mean batch_size?"
    assert (run.tasks()["plan"], run.summary["attempts"]) == ("failed", [])


@pytest.mark.opt_in
def test_killing_one_of_two_workers_still_ends_green(airflow):
    run = airflow.trigger("slow")
    wait_until(lambda: list(airflow.store.glob("slow/**/receipts/*.json")), 120)
    assert "deferred" in run.tasks().values()
    workers(airflow.store / "slow")[0].kill()
    assert run.wait() == "success"
    assert ids_of(run.summary) == list(range(300))
    assert len(run.summary["energy"]["vms"]) == 3
    assert not workers(airflow.store / "slow")


@pytest.mark.opt_in
def test_a_backfill_gives_each_day_its_rows_and_skips_the_empty_day(airflow):
    airflow.wait_for_dag("daily")
    # On SQLite, a backfill that is made beside a busy scheduler can lose the lock and take that scheduler down.
    airflow.kill("scheduler")
    airflow.api("POST", "backfills", dag_id="daily", from_date="2026-11-01T00:00:00Z", to_date="2026-11-05T00:00:00Z")
    airflow.start("scheduler")
    runs = [run for run in airflow.runs("daily") if run.run_id.startswith("backfill")]
    assert [run.wait(400) for run in runs] == ["success"] * 5
    summaries = [run.summary for run in runs]
    assert [summary["date"] for summary in summaries] == [str(dt.date(2026, 11, day)) for day in range(1, 6)]
    empty = summaries.pop(2)
    assert (empty["status"], empty["attempts"]) == ("skipped", [])
    log = runs[2].log("plan")
    assert log.index(f"Skipped. {empty['error']}") < log.index("::group::Post Execute")
    assert airflow.api("GET", runs[2].path)["note"] == "Data of 2026-11-03"
    assert [len(ids_of(summary)) for summary in summaries] == [1, 2, 4, 5]

    ledgers = [json.loads(Path(summary["summary_uri"]).with_name("attempts.json").read_text()) for summary in summaries]
    held = [(attempt["started"], attempt["deleted"]) for ledger in ledgers for attempt in ledger["attempts"]]
    assert max(sum(start <= moment < end - 1 for start, end in held) for moment, _ in held) <= 2


@pytest.mark.opt_in
def test_a_task_group_runs_inside_another_dag_and_its_summary_is_an_asset(airflow):
    run = airflow.trigger("own")
    assert run.wait() == "success"
    assert run.xcom("after", "return_value") == 300
    [listener] = wait_until(lambda: airflow.runs("listener"), 60)
    assert listener.wait() == "success"
    assert listener.xcom("heard", "return_value") == [300]


def test_a_broken_file_is_an_import_error_that_hides_no_other(airflow):
    [error] = wait_until(lambda: airflow.api("GET", "importErrors")["import_errors"], 60)
    assert "broken.yaml:2: modle is not a setting. Did you mean model?" in error["stack_trace"]
    assert not airflow.api("GET", "dags/good")["is_stale"]
