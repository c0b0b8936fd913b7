"""A store that the release of format version 1 wrote still lists, reports and resumes."""

import json
import tarfile
from pathlib import Path

import pytest

import wattrun
from tests.support.experiments import ids_of, run_summary
from wattrun.report.history import stored_summaries
from wattrun.report.render import render_report


@pytest.fixture
def root(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as archive:
        archive.extractall(tmp_path)
    for record in tmp_path.glob("store/**/*.json"):
        record.write_text(record.read_text().replace("@ROOT@", str(tmp_path)))
    return tmp_path


def holds(found, stored):
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored, strict=False))
    return found == stored


def test_its_runs_are_listed(root):
    runs = wattrun.history(store=root / "store").set_index("experiment")
    assert runs["status"].to_dict() == {"sweep": "success", "partial": "partial", "failed": "failed", "logs": "success"}
    assert runs["rows"].dropna().to_dict() == {"sweep": 40, "partial": 39, "failed": 1024}
    assert runs["joules"]["logs"] == pytest.approx(100 * 10)


def test_every_summary_opens_whole_and_is_reported(root):
    summaries = stored_summaries(store=root / "store")
    assert len(summaries) == 4
    for summary in summaries:
        stored = Path(summary.summary_uri).read_text().replace("mean_sm_percent", "gpu_busy_percent")
        assert holds(summary.model_dump(mode="json"), json.loads(stored))
        page = render_report(summary, [])
        assert all(trial.name in page for trial in summary.trials)


def test_its_failed_run_resumes_without_redoing_the_finished_shard(root):
    (finished,) = root.glob("store/failed/runs/*/1/trials/*/output/*.parquet")
    written = finished.stat().st_mtime_ns
    summary = run_summary(root / "failed.yaml", "--run-id", "failed", "--set", "max_rejected_rows=1")
    assert (summary["status"], summary["trials"][0]["output_uri"]) == ("partial", str(finished.parent))
    assert finished.stat().st_mtime_ns == written
    assert ids_of(summary) == [row for row in range(1100) if row != 1090]
