"""Publishing, incremental runs, the Python API and cleaning, through whole runs."""

import asyncio
import html
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import wattrun
from tests.support import experiments
from tests.support.models import write_parquet
from tests.support.scoring import doubling, scaling_model, write_numbers
from tests.support.waiting import wait_until
from wattrun.spec.load import from_settings
from wattrun.spec.values import yesterday
from wattrun.steps.planning.plan import plan_run


def test_only_new_and_changed_files_are_computed(tmp_path):
    for number in range(100):
        write_numbers(tmp_path / f"in/{number:03d}.parquet", range(10 * number, 10 * number + 4))
    settings = doubling(tmp_path, output={"uri": str(tmp_path / "out/{date}"), "incremental": True})

    def night(day, **changes):
        summary = wattrun.run(settings, date=f"2027-01-0{day}", **changes).summary
        return summary, (summary.trials[0].rows, summary.trials[0].reused_rows), pd.read_parquet(summary.published_uri)

    assert night(1)[1] == (400, 0)
    for number in range(100, 105):
        write_numbers(tmp_path / f"in/{number:03d}.parquet", range(10 * number, 10 * number + 4))
    write_numbers(tmp_path / "in/007.parquet", [71, 72, 79])
    (tmp_path / "in/050.parquet").unlink()
    summary, counts, rows = night(2)
    assert counts == (5 * 4 + 3, 98 * 4)
    assert summary.trials[0].rows_per_second == pytest.approx(23 / summary.trials[0].seconds)
    numbers = pd.read_parquet(tmp_path / "in")["id"].tolist()
    assert rows.to_dict("list") == {"id": numbers, "y": [2 * number for number in numbers]}

    summary, counts, again = night(3)
    assert (summary.status, summary.attempts, counts, again.equals(rows)) == ("success", [], (0, 415), True)
    assert night(4, model_uri=scaling_model(tmp_path / "model", 3))[1] == (415, 0)


def test_a_red_run_leaves_the_last_output_and_reused_rejects_still_count(tmp_path):
    write_parquet(tmp_path / "in/a.parquet", {"id": [1, 2], "x": [1.0, None]})
    settings = doubling(tmp_path, output={"uri": str(tmp_path / "out"), "incremental": True})
    assert wattrun.run(settings, max_rejected_rows=1).summary.status == "partial"
    write_parquet(tmp_path / "in/b.parquet", {"id": range(3, 1003), "x": [3.0] * 999 + [None]})
    with pytest.raises(wattrun.RunFailedError, match="2 rows could not be used"):
        wattrun.run(settings, max_rejected_rows=1, run_id="second")
    assert pd.read_parquet(tmp_path / "out")["id"].tolist() == [1]
    trial = wattrun.run(settings, max_rejected_rows=2, run_id="second").summary.trials[0]
    assert (trial.rows, trial.reused_rows, trial.rejected_rows, "/1/" in trial.output_uri) == (999, 1, 2, True)
    assert pd.read_parquet(tmp_path / "out")["id"].tolist() == [1, *range(3, 1002)]


def test_a_frame_runs_inside_an_event_loop_and_shows_its_report(tmp_path):
    async def cell():
        frame = pd.DataFrame({"x": [1.5, 4.0]}, index=pd.Index(["b", "a"], name="id"))
        return wattrun.run(experiments.write_experiment(tmp_path, doubling(tmp_path)), data=frame, batch_size=1)

    result = asyncio.run(cell())
    assert result.output().to_dict("list") == {"id": ["b", "a"], "y": [3, 8]}
    assert (result.trials["rows"].tolist(), result.summary.trials[0].batch_limit) == ([2], "1 rows")
    assert Path(result.summary.report_uri).read_text() in html.unescape(result._repr_html_())


def test_an_interrupt_gives_the_workers_back(tmp_path):
    def interrupt():
        wait_until(lambda: [*tmp_path.glob("store/*/runs/*/*/orders/*")])
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        wattrun.run(experiments.slow_experiment(tmp_path, seconds=100))
    assert experiments.workers(tmp_path) == []
    assert wattrun.history()["status"].tolist() == ["failed"]


def test_clean_frees_what_is_old_and_harms_no_running_job(tmp_path):
    def held():
        return {path for path in (tmp_path / "store").rglob("*") if path.is_file()}

    write_numbers(tmp_path / "in/a.parquet", range(9))
    old = wattrun.run(doubling(tmp_path, output=str(tmp_path / "store/published"))).summary
    before = held()
    for options in (["--older-than", "0s", "--dry-run"], []):
        assert "Models" in experiments.wattrun("clean", *options).stdout
        assert held() == before

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(wattrun.run, experiments.slow_experiment(tmp_path, seconds=3))
        while not running.done():
            assert experiments.wattrun("clean", "--older-than", "0s").returncode == 0
    assert running.result().summary.status == "success"
    assert not Path(old.trials[0].output_uri).exists()
    assert not (tmp_path / "store/_models" / old.trials[0].resolved["model_hash"]).exists()
    assert len(pd.read_parquet(old.published_uri)) == 9
    assert wattrun.history()["experiment"].tolist() == ["numbers", "slow"]


def test_clean_keeps_the_converted_model_of_a_run_that_waits_for_its_vms(tmp_path):
    settings = experiments.text_experiment(tmp_path, inference={"precision": "fp16"})
    plan_run(from_settings(settings, tmp_path), "r", "r", yesterday(), None)
    [graph] = tmp_path.glob("store/_conversions/*.onnx")
    assert experiments.wattrun("clean", "--older-than", "0s").returncode == 0
    assert graph.exists()
