import csv
import io
import json
import sys

import pandas as pd
import pytest

import wattrun
from tests.support.summaries import summary, sweep, trial
from wattrun.cli import main
from wattrun.errors import InputError
from wattrun.report.charts.trends import trend_charts
from wattrun.report.comparison import Difference, compare_figures, compare_settings
from wattrun.report.history import as_frame
from wattrun.report.rows import Total, run_row, total
from wattrun.store.layout import Store
from wattrun.store.location import Location

SWEEP = {
    "trials": [trial("batch 8", joules=6000), trial("batch 64", joules=3000, joules_per_1k_rows=15)],
    "best": {"least_energy": {"trial": "batch 64", "within_noise_of": None}},
}
NOTHING = {"trials": [], "energy": {}, "cost_usd": None, "co2e_grams": None}


@pytest.fixture
def store(tmp_path):
    runs = [summary(2, **SWEEP), summary(0, run_id="=1+1"), summary(1, experiment="photos", status="failed", **NOTHING)]
    for index, run in enumerate(runs):
        (Store(Location(str(tmp_path / "store"))).history(run.experiment) / f"{index}.json").write(run)
    return tmp_path / "store"


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wattrun", "history", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_frame_has_each_run_once_oldest_first_with_unknowns_as_nan(store):
    frame = wattrun.history()
    assert list(frame.experiment) == ["reviews", "photos", "reviews"]
    assert list(frame.joules.isna()) == [False, True, False]
    assert frame.joules.sum() == 24_000
    last = frame.iloc[-1]
    assert (last.trial, last.joules_per_1k_rows, last.seconds, last.cost_usd) == ("batch 64", 15, 200, 0.0393)
    assert last.date == pd.Timestamp("2026-12-03")


def test_trial_rows_hold_only_their_own_energy(store):
    assert list(wattrun.history("reviews", store=store, trials=True).joules) == [9000, 6000, 3000]


def test_frame_keeps_its_columns_and_types_without_runs():
    frame = wattrun.history()
    assert (len(frame), frame.joules.dtype) == (0, "float64")


def test_mistyped_experiment_or_store_is_an_error_and_not_an_empty_history(store):
    with pytest.raises(InputError, match=r"Did you mean reviews\?"):
        wattrun.history("reveiws")
    with pytest.raises(InputError, match="no store at"):
        wattrun.history(store=store / "typo")


def test_command_prints_a_table(store, command):
    code, out, _ = command("reviews")
    assert code == 0
    assert all(word in out for word in ("2026-12-02 00:05", "2026-12-01", " 45 ", " 15 ", "12 kJ", "75%", "$0.0393"))
    assert "batch 64" in command("--trials")[1]


def test_command_prints_the_newest_runs_as_json(store, command):
    runs = json.loads(command("--json", "--last", 2)[1])["runs"]
    assert [(run["started"], run["joules"]) for run in runs] == [
        ("2026-12-03T00:05:00Z", None),
        ("2026-12-04T00:05:00Z", 12_000),
    ]


def test_command_prints_csv_in_which_a_formula_stays_text(store, command):
    rows = list(csv.DictReader(io.StringIO(command("--csv")[1])))
    assert [row["joules"] for row in rows] == ["12000.0", "", "12000.0"]
    assert rows[0]["run_id"] == "'=1+1"


def test_command_finds_the_store_from_an_experiment_file(store, command, tmp_path):
    store.rename(tmp_path / "elsewhere")
    (tmp_path / "photos.yaml").write_text("name: photos\nlogs: logs\nstore: elsewhere\n")
    assert [run["status"] for run in json.loads(command(tmp_path / "photos.yaml", "--json")[1])["runs"]] == ["failed"]


def test_command_refuses_two_formats(command):
    assert command("--json", "--csv") == (2, "", "Give --json or --csv, not both.\n")


def test_totals_count_the_runs_that_they_leave_out():
    runs = [summary(), summary(energy={}), summary(status="skipped", **NOTHING), summary()]
    assert total([run_row(run) for run in runs], "joules") == Total(24_000, unknown=1)


def test_trends_leave_out_failed_runs():
    rows = [run_row(summary(day, status=status)) for day, status in enumerate(["success", "failed", "partial"])]
    assert [len(chart.dots) for chart in trend_charts(rows)] == [2, 2, 2]


def test_comparison_gives_the_change_and_only_the_settings_that_differ():
    before, after = summary(), summary(1, **SWEEP, cost_usd=None, settings={"inference": {"batch_size": 64}, "x": 1})
    figures = compare_figures(before, after)
    assert Difference("Energy per 1,000 rows", "45 J", "15 J", "-66.7%") in figures
    assert Difference("Cost, estimated", "$0.0393", "unknown", "") in figures
    assert compare_settings(before, after) == [
        Difference("date", "2026-12-01", "2026-12-02"),
        Difference("compute.zones", "us-central1-a, us-central1-b", "not set"),
        Difference("x", "not set", "1"),
    ]


def test_a_skipped_run_has_no_time_and_gives_no_change():
    skipped = summary(status="skipped", **NOTHING)
    figures = compare_figures(skipped, summary(1))
    assert run_row(skipped).seconds is None
    assert Difference("Time", "did not run", "3 min 20 s") in figures
    assert not any(figure.change for figure in figures)


def test_a_run_that_stopped_early_is_not_shown_as_a_saving():
    assert not any(one.change for one in compare_figures(summary(), summary(1, status="failed", cost_usd=0.001)))


def test_a_backfill_is_plotted_by_the_date_of_its_data():
    rows = [run_row(summary(day, date=f"2026-11-0{date}")) for day, date in enumerate([3, 1, 2])]
    assert list(trend_charts(rows)[0].x.ticks.values()) == ["Nov 01", "Nov 02", "Nov 03"]


def test_an_empty_csv_still_has_its_header(command):
    assert command("--csv")[1].startswith("experiment,run_id,status,date,")


def test_trials_have_a_column_for_each_parameter_and_for_quality_error_and_truncation():
    frame = as_frame([summary(trials=[trial(truncated_rows=None)]), sweep(["fp32", "int8"])], trials=True)
    columns = ["inference.batch_size", "quality", "quality_high", "worst_error", "truncated_rows"]
    assert frame[columns].iloc[0].isna().all()
    assert list(frame[columns].iloc[2]) == pytest.approx([1, 0.911, 0.929, 0.0123, 12_345])
    assert list(frame.chosen) == [False, False, True]
