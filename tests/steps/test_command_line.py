"""`wattrun run` and `wattrun check` as a user runs them, on real worker processes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.experiments import (
    ids_of,
    output_of,
    run_summary,
    text_experiment,
    wattrun,
    workers,
    write_experiment,
)
from tests.support.models import (
    failing_text_model,
    make_features,
    make_texts,
    tabular_model,
    tabular_weights,
    write_parquet,
    write_table,
    write_texts,
)


def test_one_file_is_split_over_two_workers_and_each_row_comes_out_once(tmp_path):
    rows = 400_000
    write_table(tmp_path / "rows.parquet", rows)
    model = {"uri": str(tabular_model(tmp_path / "model")), "task": "tabular"}
    data = {"uri": "rows.parquet", "id": "id", "columns": ["f0", "f1", "f2", "f3"]}
    file = write_experiment(tmp_path, {"name": "table", "model": model, "data": data, "compute": {"size": 2}})
    summary = run_summary(file)

    output, weights = output_of(summary).sort_by("id"), tabular_weights()
    expected = np.maximum(make_features(rows) @ weights["first"], 0) @ weights["second"]
    assert output["id"].to_pylist() == list(range(rows))
    np.testing.assert_allclose(np.ravel(output["y"].to_pylist()), expected.ravel(), atol=1e-5)
    assert (summary["status"], summary["trials"][0]["rows"], len(summary["energy"]["vms"])) == ("success", rows, 2)
    assert sum(summary["energy"]["phases"].values()) == pytest.approx(summary["energy"]["joules"])
    assert json.loads(Path(summary["summary_uri"]).read_text()) == summary
    assert not workers(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model_uri=missing.onnx", "missing.onnx"),
        ("model_uri={folder}/texts/model/corrupt.onnx", "corrupt.onnx"),
        ("data_uri={folder}/*.nothing", "no files match"),
        ("data_uri={folder}/dayz/{{date}}.parquet", "or any other date"),
        ("data_uri={folder}/gaps.parquet", "gaps.parquet row 1 (id 8): text is missing"),
        ("columns=txet", "Did you mean text?"),
        ("batch_siez=8", "Did you mean inference.batch_size?"),
        ("store={folder}/texts.yaml/store", "is not a writable folder"),
    ],
)
def test_bad_input_is_named_before_any_worker_starts(tmp_path, change, message):
    file = write_experiment(tmp_path, text_experiment(tmp_path))
    (tmp_path / "texts/model/corrupt.onnx").write_text("not a model")
    write_parquet(tmp_path / "gaps.parquet", {"id": [7, 8], "text": ["bala", None]})
    result = wattrun("run", file, "--set", change.format(folder=tmp_path))
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "store/_machines").exists()


def test_a_date_selects_its_data_and_a_date_without_any_is_skipped(tmp_path):
    write_texts(tmp_path / "days/2026-12-01/a.parquet", 7)
    file = write_experiment(tmp_path, text_experiment(tmp_path, data={"uri": "days/{date}/*.parquet"}))
    assert ids_of(run_summary(file, "--date", "2026-12-01")) == list(range(7))
    skipped = run_summary(file, "--date", "2026-12-02")
    assert (skipped["status"], skipped["attempts"], skipped["energy"]["joules"]) == ("skipped", [], None)
    assert "nothing for 2026-12-02" in skipped["error"]


def test_rejected_rows_fail_the_run_until_they_are_allowed_and_then_it_resumes(tmp_path):
    settings = text_experiment(tmp_path, model=failing_text_model, compute={"size": 1})
    texts = [*make_texts(2999), "poison"]
    write_parquet(Path(settings["data"]["uri"]), {"id": range(3000), "text": texts})
    file = write_experiment(tmp_path, settings)

    failed = run_summary(file, "--run-id", "mine", exit_code=1)
    assert failed["status"] == "failed"
    assert "max_rejected_rows" in failed["error"]
    assert not workers(tmp_path)

    resumed = run_summary(file, "--run-id", "mine", "--set", "max_rejected_rows=1")
    assert (resumed["status"], resumed["summary_uri"]) == ("partial", failed["summary_uri"])
    assert ids_of(resumed) == list(range(2999))


def test_running_a_finished_run_again_keeps_the_earlier_result(tmp_path):
    file = write_experiment(tmp_path, text_experiment(tmp_path))
    first, second = (run_summary(file, "--run-id", "same") for _ in range(2))
    assert first["trials"][0]["output_uri"] != second["trials"][0]["output_uri"]
    assert json.loads(Path(first["summary_uri"]).read_text()) == first


def test_a_sweep_measures_each_trial_and_names_the_best(tmp_path):
    settings = text_experiment(
        tmp_path, rows=3000, sweep={"batch_size": [1, 64]}, repeats=2, energy={"usd_per_hour": 1}
    )
    summary = run_summary(write_experiment(tmp_path, settings))
    trials = summary["trials"]
    assert [(trial["params"], trial["repeats"]) for trial in trials] == [
        ({"inference.batch_size": n}, 2) for n in (1, 64)
    ]
    assert [trial["batch_limit"] for trial in trials] == ["1 rows", "64 rows"]
    assert ids_of(summary, 0) == ids_of(summary, 1) == list(range(3000))
    winners = {prize: winner["trial"] for prize, winner in summary["best"].items()}
    assert winners == dict.fromkeys(["least_energy", "fastest", "cheapest"], "batch_size=64")
    assert sum(2 * trial["joules"] for trial in trials) == pytest.approx(summary["energy"]["phases"]["inference"])


def test_an_experiment_over_past_logs_starts_no_worker(tmp_path):
    (tmp_path / "power.csv").write_text(
        "timestamp, power.draw [W]\n2026/12/01 10:00:00, 100\n2026/12/01 10:00:02, 200\n"
    )
    summary = run_summary(write_experiment(tmp_path, {"name": "old", "logs": "power.csv"}))
    assert (summary["status"], summary["energy"]["joules"], summary["attempts"]) == ("success", 300, [])


def test_check_reports_on_the_input_and_creates_nothing(tmp_path):
    file = write_experiment(tmp_path, text_experiment(tmp_path))
    good, bad = wattrun("check", file), wattrun("check", file, "--set", "id=idd")
    assert (good.returncode, bad.returncode) == (0, 2)
    assert "300 rows from 1 file" in good.stdout
    assert "idd" in bad.stdout
    assert not (tmp_path / "store").exists()
