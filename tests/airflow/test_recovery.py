"""Getting a run back on its feet from Airflow's UI, under a real scheduler."""

import csv
import json
from pathlib import Path

import pytest
import yaml

from tests.support.airflow import Airflow
from tests.support.browser import CHROMIUM, browser_page
from tests.support.experiments import ids_of, slow_experiment, text_experiment, workers, write_experiment
from tests.support.models import failing_text_model, make_texts, write_parquet
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.opt_in, pytest.mark.xdist_group("recovery"), pytest.mark.timeout(900)]

OWN_DAG = """
from airflow.sdk import DAG
from wattrun.airflow import ExperimentTaskGroup

with DAG("own"):
    ExperimentTaskGroup({file!r})
"""
ONE_WORKER = {"compute": {"size": 1}}


def poisoned(home, name):
    settings = text_experiment(home, name, model=failing_text_model, **ONE_WORKER)
    write_parquet(Path(settings["data"]["uri"]), {"id": range(3000), "text": [*make_texts(2999), "poison"]})
    return settings


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    airflow = Airflow(home, {"AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "0"})
    airflow.add_experiment(**poisoned(home, "edited"))
    airflow.add_experiment(**poisoned(home, "mended"))
    airflow.add_experiment(**slow_experiment(home, "marked", seconds=15))
    for name in ("mistyped", "removed"):
        airflow.add_experiment(**slow_experiment(home, name, seconds=30, **ONE_WORKER))
    inner = write_experiment(home, slow_experiment(home, "inner", seconds=30, **ONE_WORKER))
    (airflow.dags / "own.py").write_text(OWN_DAG.format(file=str(inner)))
    with airflow:
        yield airflow


def reparse(airflow, dag_id):
    """Returns once the DAG processor has read the DAG's file again."""
    before = airflow.api("GET", f"dags/{dag_id}")
    airflow.api("PUT", f"parseDagFile/{before['file_token']}")
    wait_until(lambda: airflow.api("GET", f"dags/{dag_id}")["last_parsed_time"] != before["last_parsed_time"], 120)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_an_edit_of_the_file_reaches_a_run_that_the_form_started(airflow, tmp_path):
    airflow.wait_for_dag("edited")
    with browser_page(airflow.http.headers["Authorization"], airflow.url) as page:
        page.goto(f"{airflow.url}/dags/edited")
        page.get_by_role("button", name="Trigger").first.click()
        page.locator("input[name=element_batch_size]").fill("64")
        page.screenshot(path=tmp_path / "form.png")
        page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
        [run] = wait_until(lambda: airflow.runs("edited"), 60)
        assert run.wait() == "failed"

        page.goto(f"{airflow.url}/dags/edited/runs/{run.run_id}/tasks/summarize")
        page.get_by_text("More rows were rejected").first.wait_for()
        page.screenshot(path=tmp_path / "log.png")
        assert not page.get_by_text("task_runner.py").first.is_visible()

    folder = run.summary["summary_uri"]
    settings = yaml.safe_load((airflow.experiments / "edited.yaml").read_text())
    settings["data"]["max_rejected_rows"] = 1
    airflow.add_experiment(**settings)
    run.clear_run()
    assert run.wait() == "success"
    assert (run.summary["summary_uri"], run.summary["settings"]["inference"]["batch_size"]) == (folder, 64)
    assert ids_of(run.summary) == list(range(2999))


def test_clearing_only_the_failed_tasks_resumes_a_run_that_was_marked_failed(airflow):
    run = airflow.trigger("marked")
    wait_until(lambda: list(airflow.store.glob("marked/**/receipts/*.json")), 300)
    run.mark("failed")
    run.wait_for_task("summarize", "failed")
    assert run.wait() == "failed"
    run.clear_run(only_failed=True)
    assert run.wait() == "success"
    assert ids_of(run.summary) == list(range(300))
    assert not workers(airflow.store / "marked")


@pytest.mark.parametrize("name", ["mistyped", "removed", "inner"])
def test_a_run_ends_green_though_its_file_breaks(airflow, name):
    dag_id, prefix = ("own", "inner.") if name == "inner" else (name, "")
    file = (airflow.home if name == "inner" else airflow.experiments) / f"{name}.yaml"
    run = airflow.trigger(dag_id)
    run.wait_for_task(f"{prefix}plan", "success")
    if name == "removed":
        file.unlink()
    else:
        file.write_text("nmae: [" + file.read_text())
    reparse(airflow, dag_id)
    assert run.state == "running"
    assert run.wait(400) == "success"
    assert ids_of(run.xcom(f"{prefix}summarize", "summary")) == list(range(300))
    assert not workers(airflow.store / name)

    if name == "mistyped":
        later = airflow.trigger(dag_id)
        assert later.wait() == "failed"
        assert (later.summary["error"].startswith(str(file)), later.summary["attempts"]) == (True, [])
    if name == "removed":
        reparse(airflow, "mended")
        wait_until(lambda: airflow.api("GET", f"dags/{name}")["is_stale"], 120)


def test_the_history_keeps_what_a_failed_try_spent_and_a_repeated_summary_changes_nothing(airflow):
    run = airflow.trigger("mended")
    assert run.wait() == "failed"
    first = run.summary
    write_parquet(Path(first["settings"]["data"]["uri"]), {"id": range(3000), "text": make_texts(3000)})
    run.clear_run()
    assert run.wait() == "success"
    second = run.summary
    assert ids_of(second) == list(range(3000))

    spent = [json.loads(Path(one["summary_uri"]).read_text())["energy"]["joules"] for one in (first, second)]
    table = airflow.http.get(f"{airflow.url}/wattrun/history.csv?experiment=mended").text
    assert [float(row["joules"]) for row in csv.DictReader(table.splitlines())] == spent
    assert spent[0] == first["energy"]["joules"] > 0
    assert "With the earlier try of this run" in Path(second["report_uri"]).read_text()

    run.clear("summarize")
    assert run.wait() == "success"
    assert (run.summary["finished"], run.summary["energy"]) == (second["finished"], second["energy"])
