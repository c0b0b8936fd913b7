"""`wattrun run` on the stand-in and the storage emulator: real boot script, real worker."""

import json
import os
import time

import pytest

from tests.support.experiments import ids_of, run_summary, start, text_experiment, wattrun, write_experiment
from tests.support.groups import ZONE_A, ZONE_B, cloud_settings
from wattrun.store.location import Location


def test_a_run_fails_over_and_leaves_its_results_and_nothing_else(compute_engine, gcs, tmp_path):
    compute_engine.fail_vms(ZONE_A)
    summary = run_summary(write_experiment(tmp_path, text_experiment(tmp_path, **cloud_settings(gcs))))
    assert [(attempt["zone"], attempt["code"]) for attempt in summary["attempts"]] == [
        (ZONE_A, "ZONE_RESOURCE_POOL_EXHAUSTED"),
        (ZONE_B, None),
    ]
    assert ids_of(summary) == list(range(300))
    assert json.loads(Location(summary["summary_uri"]).read_bytes()) == summary
    assert compute_engine.left() == []


def test_a_boot_that_fails_before_the_worker_starts_ends_the_run_with_its_cause(compute_engine, gcs, tmp_path):
    compute_engine.settings.guest_env["VM_OFFLINE"] = "1"
    file = write_experiment(tmp_path, text_experiment(tmp_path, **cloud_settings(gcs, size=1)))
    summary = run_summary(file, exit_code=1)
    assert "installing the worker's requirements (exit 100): Could not connect" in summary["error"]
    assert [attempt["code"] for attempt in summary["attempts"]] == ["BOOT_FAILED"]
    assert compute_engine.left() == []


@pytest.mark.opt_in
@pytest.mark.timeout(2400)
@pytest.mark.skipif("WATTRUN_SMOKE_PROJECT" not in os.environ, reason="set WATTRUN_SMOKE_PROJECT, _STORE and _ZONES")
def test_a_real_project_embeds_on_a_gpu_and_is_left_clean(tmp_path, monkeypatch):
    """Rents one real VM for a few minutes, with application default credentials."""
    from wattrun.compute.gce.backend import GceBackend
    from wattrun.spec.sections.compute import ComputeSpec

    monkeypatch.delenv("NO_GCE_CHECK")
    compute = {
        "project": os.environ["WATTRUN_SMOKE_PROJECT"],
        "zones": os.environ["WATTRUN_SMOKE_ZONES"],
        "machine_types": os.environ.get("WATTRUN_SMOKE_MACHINE_TYPES", "g2-standard-4"),
        "size": 1,
        "max_run_time": "20m",
    }
    name, settings = f"smoke{int(time.time())}", cloud_settings(os.environ["WATTRUN_SMOKE_STORE"], **compute)
    file = write_experiment(tmp_path, text_experiment(tmp_path, name, **settings))
    assert (checked := wattrun("check", file)).returncode == 0, checked.stdout
    summary = json.loads(start("run", file, "--json").communicate()[0])
    assert GceBackend(ComputeSpec(**compute), None).groups(f"wattrun-{name}-") == []
    assert summary["status"] == "success", summary["error"]
    assert ids_of(summary) == list(range(300))
    assert "CUDA" in summary["trials"][0]["provider"]
    assert summary["energy"]["measured_joules"] > 0
