"""What the pages take from the stores: earlier tries, runs from the command line, and reports in Cloud Storage."""

import csv
import io

import pytest

from scripts.airflow_env import CHECKOUT
from tests.support.api_server import add_run, publish, stored
from tests.support.experiments import run_summary, text_experiment, write_experiment
from tests.support.pages import Page
from tests.support.summaries import summary

pytestmark = pytest.mark.xdist_group("routes")

A_BOARD_AT_50_WATTS = """
import sys, time

if "wattrun.worker" in sys.orig_argv:
    import pytest
    from tests.support.replayed_nvml import Board, replay
    from wattrun.energy import meters

    start, open_meters = time.time(), meters.open_meters
    replay(pytest.MonkeyPatch(), [Board("GPU-a")], lambda: time.time() - start)
    meters.open_meters = lambda gpus, **options: open_meters(["GPU-a"], **options)
"""


def listed(session, experiment):
    table = session.get("/wattrun/history.csv", params={"experiment": experiment}).raise_for_status().text
    return [(row["run_id"], float(row["joules"])) for row in csv.DictReader(io.StringIO(table))]


def spending(joules, experiment, run_id, day=0, **changes):
    return summary(day, experiment=experiment, run_id=run_id, energy={"joules": joules}, **changes)


def test_history_counts_each_try_once_and_runs_from_the_command_line(admin, viewer, home):
    stored(home / "tries", spending(78, "tried", "twice", 0, status="failed"))
    publish(admin, "reviews", stored(home / "tries", spending(254, "tried", "twice", 1), number=2))
    stored(home / "tries", spending(100, "tried", "by-hand", 2), "cli")
    assert listed(viewer, "tried") == [("twice", 78), ("twice", 254), ("by-hand", 100)]
    page = Page(viewer.get("/wattrun/history?experiment=tried").text)
    assert "3 runs, 1 failed Energy 432 J" in page.text
    assert page.text.index("command line") < page.text.index("earlier try")
    reports = [Page(viewer.get("/wattrun/report", params={"run": box["value"]}).text) for box in page.find("input")]
    assert [report.text.partition("Energy ")[2].split()[0] for report in reports] == ["100", "254", "78"]


def test_the_default_store_needs_no_dag_run_to_be_listed(viewer, home):
    stored(home / "store", spending(5, "notebook", "alone"), "cli")
    assert listed(viewer, "notebook") == [("alone", 5)]


def test_a_shared_store_shows_nothing_of_a_dag_that_the_user_may_not_read(admin, viewer, home):
    store = home / "shared"
    publish(admin, "reviews", stored(store, spending(1, "shared", "open", 0)))
    stored(store, spending(2, "shared", "closed", 1), "secret/plan")
    publish(admin, "secret", stored(store, spending(3, "shared", "closed", 2), "secret/plan", 2))
    stored(store, spending(4, "shared", "by-hand", 3), "cli")
    stored(store, spending(5, "secret", "by-hand", 4), "cli")
    stored(store, spending(6, "shared", "elsewhere", 5), "another-airflows-dag/plan")
    assert [joules for _, joules in listed(admin, "shared") + listed(admin, "secret")] == [1, 2, 3, 4, 5]
    assert listed(viewer, "shared") + listed(viewer, "secret") == [("open", 1)]
    keys = [box["value"] for box in Page(admin.get("/wattrun/history?experiment=shared").text).find("input")]
    assert [viewer.get("/wattrun/report", params={"run": key}).status_code for key in keys] == [404, 403, 403, 200]


def test_xcom_cannot_name_a_store_that_does_not_hold_it(admin, viewer, home):
    private = stored(home / "private", spending(7, "private", "by-hand"), "cli")
    publish(admin, "reviews", summary(run_id="pointer", summary_uri=private.summary_uri))
    assert listed(viewer, "private") == []
    assert "missing from this page and its totals" in viewer.get("/wattrun/history").text


def test_tab_shows_a_real_runs_measured_energy_from_cloud_storage(admin, viewer, gcs, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(A_BOARD_AT_50_WATTS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{CHECKOUT}")
    paced = {"inference": {"request_rate": 100}, "compute": {"size": 1}, "store": f"{gcs}/store"}
    run = run_summary(write_experiment(tmp_path, text_experiment(tmp_path, "metered", rows=200, **paced)))
    add_run(admin, "reviews", "metered", {"summarize": run})

    (trial,) = run["trials"]
    assert trial["joules"] * trial["measured_share"] >= 50 * trial["seconds"] * 0.8
    page = Page(viewer.get("/wattrun/dags/reviews/runs/metered/report").text)
    assert run["report_uri"].startswith("gs://")
    assert "GPU (NVIDIA L4): measured by NVML's energy counter" in page.text
    assert f"{run['energy']['measured_joules']:.0f} J measured" in page.text
    assert page.find("path", "line measured")[0]["d"].count("L") >= 2
    assert len(listed(viewer, "metered")) == 1
