"""Prices are those of the table for us-central1 and europe-west4; measured runs are made up, with round figures."""

import datetime as dt
import json

import pytest
from typer.testing import CliRunner

from tests.support.experiments import text_experiment, wattrun, write_experiment
from tests.support.groups import ZONE_A, ZONE_EU, cloud_settings
from wattrun.cli import app
from wattrun.cli.check import inputs_of
from wattrun.report.history import stored_summaries
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import load_experiment
from wattrun.steps.estimate.ceiling import worst_case
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Location
from wattrun.store.records.plan import Plan
from wattrun.store.records.summary import Summary

L4, L4_IN_EUROPE = 0.7068, 0.7429
DAY = dt.date(2026, 1, 1)


@pytest.fixture
def settings(tmp_path, gcs):
    cloud = cloud_settings(gcs, zones=[ZONE_A, ZONE_EU], machine_types=["g2-standard-4", "a2-highgpu-1g"], size=2)
    return text_experiment(tmp_path, rows=3000, **cloud)


@pytest.fixture
def estimate(tmp_path, settings):
    def invoke(*options, as_json=True):
        file = str(write_experiment(tmp_path, settings))
        result = CliRunner().invoke(app, ["estimate", file, *options, *["--json"] * as_json], catch_exceptions=False)
        return json.loads(result.stdout) if as_json else result.output

    return invoke


@pytest.fixture
def measure(tmp_path, settings):
    """Store a run of one L4: 100 rows in 10 s and 500 J, of a VM that lived for 130 s and used 2,900 J."""

    def store(run_id="earlier", status="success", seconds=10, **changes):
        experiment = load_experiment(write_experiment(tmp_path, settings | changes))
        kept, trials = Store(Location(experiment.store)), inputs_of(experiment, DAY).trials
        folder = RunFolder(kept.folders(experiment.name, run_id) / "1")
        plan = {"date": DAY, "planned_at": 0, "slot_rows": [100]}
        folder.plan.write(Plan(experiment=experiment, run_id=run_id, trials=trials, **plan))
        trial = dict.fromkeys(["provider", "precision", "worst_error", "coverage", "cost_usd", "rejects_uri"]) | {
            "name": trials[0].name,
            "params": {},
            "rows": 100,
            "rejected_rows": 0,
            "truncated_rows": 0,
            "seconds": seconds,
            "rows_per_second": 100 / seconds,
            "joules": 500,
            "joules_per_1k_rows": 5000,
            "measured_share": 1,
            "repeats": 1,
            "output_uri": "",
            "machine_type": "g2-standard-4",
        }
        vm = {"name": "vm", "seconds": 120 + seconds, "joules": 2900, "phases": {}}
        attempt = {"zone": ZONE_A, "machine_type": "g2-standard-4", "outcome": "ready", "seconds": 120}
        now = dt.datetime.now(dt.UTC)
        summary = Summary(
            experiment=experiment.name,
            run_id=run_id,
            status=status,
            settings={},
            started=now,
            finished=now + dt.timedelta(hours=9),
            summary_uri=folder.summary.uri,
            trials=[trial],
            attempts=[attempt | {"code": None, "message": None}],
            energy={"joules": 2900, "phases": {"inference": 500}, "vms": [vm]},
        )
        (kept.history(experiment.name) / f"{run_id}.1.json").write(summary)

    return store


def test_each_place_is_priced_with_no_cloud_and_nothing_is_created_or_invented(estimate, settings, compute_engine):
    found = estimate()
    assert found["rows"] == 3000
    assert [tuple(place.values()) for place in found["places"]] == [
        ("g2-standard-4", ZONE_A, L4, pytest.approx(2 * 2 * L4), None),
        ("g2-standard-4", ZONE_EU, L4_IN_EUROPE, pytest.approx(2 * 2 * L4_IN_EUROPE), None),
        ("a2-highgpu-1g", ZONE_A, 3.6734, pytest.approx(2 * 2 * 3.6734), None),
        ("a2-highgpu-1g", ZONE_EU, 3.748, pytest.approx(2 * 2 * 3.748), None),
    ]
    assert (compute_engine.requests, Location(settings["store"]).names()) == ([], [])


def test_a_store_that_cannot_be_read_still_leaves_the_prices(estimate, settings):
    (Store(Location(settings["store"])).history("texts") / "torn.1.json").write_bytes(b"{")
    assert estimate()["places"][0]["usd_per_hour"] == L4


def test_a_measured_run_is_scaled_to_the_rows_and_workers_on_its_own_machine_only(estimate, measure):
    measure()
    here, in_europe, *on_a100s = (place["expected"] for place in estimate()["places"])
    seconds = 120 + 1500 * 0.1
    assert here == {
        "seconds": pytest.approx(seconds),
        "joules": pytest.approx(2 * 2400 + 3000 * 5),
        "cost_usd": pytest.approx(2 * seconds / 3600 * L4),
        "basis": "Scaled from 100 rows of texts/earlier.",
    }
    assert in_europe["cost_usd"] == pytest.approx(2 * seconds / 3600 * L4_IN_EUROPE)
    assert on_a100s == [None, None]
    assert estimate("--set", "repeats=3")["places"][0]["expected"]["seconds"] == pytest.approx(120 + 3 * 150)
    printed = estimate("--set", "max_run_time=4m", as_json=False)
    assert "4 min 30 s" in printed
    assert "would be stopped first, at compute.max_run_time" in printed
    assert "not been measured on a2-highgpu-1g" in printed


@pytest.mark.parametrize("other", [{"status": "failed"}, {"inference": {"batch_size": 7}}])
def test_a_failed_run_or_other_settings_give_no_rate(estimate, measure, other):
    measure(**other)
    assert estimate()["places"][0]["expected"] is None


def test_a_run_on_the_same_data_comes_before_a_newer_one_and_other_data_is_owned_up_to(estimate, measure, tmp_path):
    elsewhere = text_experiment(tmp_path, "other")
    measure("theirs", name="other", model=elsewhere["model"], data=elsewhere["data"])
    assert "other data" in estimate()["places"][0]["expected"]["basis"]
    measure("ours", seconds=20)
    measure("newest", name="other", model=elsewhere["model"], data=elsewhere["data"])
    assert estimate()["places"][0]["expected"]["seconds"] == pytest.approx(120 + 1500 * 0.2)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        ({}, "at most $5.94: 4 VMs of g2-standard-4 in europe-west4-a, at $0.74 an hour for 2 h 0 min."),
        ({"wait_for_capacity": "1h"}, "at most $8.91"),
        ({"parallel_zones": 5}, "at most $11.89: 8 VMs"),
        ({"max_cost_usd": 3}, "at most $3.00: what compute.max_cost_usd allows."),
        ({"max_cost_usd": 30}, "at most $5.94"),
        ({"provisioning": "spot"}, "keep the reaper running"),
        ({"machine_types": ["g2-standard-4", "m3-ultramem-32"]}, "unknown, since the price table lacks m3-ultramem-32"),
    ],
)
def test_the_worst_case_is_every_vm_in_the_dearest_place_until_the_deadline(compute, expected):
    cloud = cloud_settings(
        "gs://b", **{"zones": [ZONE_A, ZONE_EU], "machine_types": ["g2-standard-4"], "size": 4, **compute}
    )
    assert expected in worst_case(Experiment(name="x", model={"uri": "/m"}, data={"uri": "/d"}, **cloud), 4)


def test_machines_that_are_compared_are_priced_apart_and_added_up(estimate, settings):
    settings["compute"]["zones"] = [ZONE_A]
    settings["compare"] = {
        "l4": {"compute.machine_types": ["g2-standard-4"]},
        "t4": {"compute.machine_types": ["n1-standard-4"], "compute.accelerator": "nvidia-tesla-t4"},
    }
    assert [place["usd_per_hour"] for place in estimate()["places"]] == [L4, 0.54]
    assert f"at most ${2 * 2 * (L4 + 0.54):.2f}" in estimate(as_json=False)


def test_a_local_run_has_a_worst_case_only_with_a_price():
    settings = {"name": "x", "model": {"uri": "/m"}, "data": {"uri": "/d"}}
    assert worst_case(Experiment(**settings), 4) is None
    assert "at most $0.50: this machine" in worst_case(Experiment(**settings, energy={"usd_per_hour": 0.25}), 4)


def test_a_pilot_measures_a_sample_on_one_worker_and_publishes_nothing(tmp_path):
    """Requests come at 100 a second, so 2,000 rows take about 20 s on any machine."""
    published = tmp_path / "published"
    settings = text_experiment(tmp_path, rows=2000, inference={"request_rate": 100}, output={"uri": str(published)})
    result = wattrun("estimate", write_experiment(tmp_path, settings), "--pilot", 100, "--json")
    assert result.returncode == 0, result.stderr
    (place,), (pilot,) = json.loads(result.stdout)["places"], stored_summaries()
    assert (pilot.trials[0].rows, len(pilot.energy.vms), published.exists()) == (100, 1, False)
    overhead = (pilot.finished - pilot.started).total_seconds() - pilot.trials[0].seconds
    assert place["expected"]["seconds"] - overhead == pytest.approx(20, rel=0.4)
    assert (place["usd_per_hour"], place["max_cost_usd"], place["expected"]["cost_usd"]) == (None, None, None)
