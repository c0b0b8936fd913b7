"""`wattrun run` on the stand-in and the storage emulator: real boot script, real worker."""

import json
import os
import time

import pytest

from tests.support.experiments import ids_of, run_summary, start, text_experiment, wattrun, write_experiment
from tests.support.groups import ZONE_A, ZONE_B, ZONE_EU, cloud_settings
from tests.support.paced import assert_fleet_of_eight, assert_stopped_as_hung, hanging_experiment, paced_experiment
from wattrun.compute.gce import console
from wattrun.compute.gce.api import identity
from wattrun.compute.gce.backend import GceBackend
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.records.groups import Ledger


def fail_over_and_finish(folder, store, **compute):
    """What the stand-in and a real project must both show. The first zone is one that does not exist."""
    name, zones = f"smoke{int(time.time())}", compute.pop("zones")
    nowhere = f"{region_of(zones[0])}-z"
    settings = cloud_settings(store, zones=[nowhere, *zones], size=1, max_run_time="20m", max_cost_usd=0.5, **compute)
    file = write_experiment(folder, text_experiment(folder, name, **settings))
    checked = wattrun("check", file)
    assert (checked.returncode, "at most $0." in " ".join(checked.stdout.split())) == (0, True), checked.stdout
    summary = json.loads(start("run", file, "--json").communicate()[0])

    assert GceBackend(ComputeSpec(**settings["compute"]), None).groups(f"wattrun-{name}-") == []
    assert summary["status"] == "success", summary["error"]
    first, *_, last = summary["attempts"]
    assert (first["zone"], first["outcome"], last["outcome"]) == (nowhere, "failed", "ready")
    assert ids_of(summary) == list(range(300))
    assert summary["energy"]["phases"]["boot"] > 0
    assert 0 < summary["cost_usd"] <= 0.5
    assert json.loads(Location(summary["summary_uri"]).read_bytes()) == summary
    assert summary["report_uri"].startswith(store)
    assert name in Location(summary["report_uri"]).read_bytes().decode()
    return summary


def test_a_run_fails_over_and_leaves_its_results_and_nothing_else(compute_engine, gcs, tmp_path):
    compute_engine.fail_vms(ZONE_A)
    summary = fail_over_and_finish(tmp_path, gcs, zones=[ZONE_A, ZONE_B])
    assert [(attempt["zone"], attempt["code"]) for attempt in summary["attempts"][1:]] == [
        (ZONE_A, "ZONE_RESOURCE_POOL_EXHAUSTED"),
        (ZONE_B, None),
    ]
    assert group_of(summary).zone == ZONE_B
    assert compute_engine.left() == []


def group_of(summary):
    return RunFolder(Location(summary["summary_uri"]).parent).ledger.read(Ledger).attempts[-1].group


def test_a_boot_that_fails_before_the_worker_starts_ends_the_run_with_its_cause(compute_engine, gcs, tmp_path):
    compute_engine.settings.guest_env["VM_OFFLINE"] = "1"
    file = write_experiment(tmp_path, text_experiment(tmp_path, **cloud_settings(gcs, size=1)))
    summary = run_summary(file, exit_code=1)
    assert "installing the worker's requirements (exit 100): Could not connect" in summary["error"]
    assert [attempt["code"] for attempt in summary["attempts"]] == ["BOOT_FAILED"] * 2
    assert compute_engine.left() == []


@pytest.mark.opt_in
def test_zones_that_supply_three_none_and_five_make_a_fleet_priced_by_region(compute_engine, gcs, tmp_path):
    compute_engine.fail_vms(ZONE_A, room=3)
    compute_engine.fail_vms(ZONE_B)
    settings = cloud_settings(gcs, size=8, zones=[ZONE_A, ZONE_B, ZONE_EU])
    summary = run_summary(write_experiment(tmp_path, paced_experiment(tmp_path, "eight", 8000, 0.04, 0.04, **settings)))
    assert_fleet_of_eight(summary, compute_engine)


@pytest.mark.opt_in
def test_a_hung_model_ends_the_run_red_and_names_its_shard(compute_engine, gcs, tmp_path):
    settings = hanging_experiment(tmp_path, "hung", **cloud_settings(gcs, size=1, stall_timeout="10s"))
    assert_stopped_as_hung(run_summary(write_experiment(tmp_path, settings), exit_code=1), compute_engine)


@pytest.mark.opt_in
@pytest.mark.timeout(2400)
@pytest.mark.skipif("WATTRUN_SMOKE_PROJECT" not in os.environ, reason="set WATTRUN_SMOKE_PROJECT, _STORE and _ZONES")
def test_a_real_project_embeds_on_a_gpu_and_is_left_clean(tmp_path, monkeypatch):
    """Rents one real VM for a few minutes, with application default credentials."""
    from google.auth.transport.requests import AuthorizedSession

    monkeypatch.delenv("NO_GCE_CHECK")
    project = os.environ["WATTRUN_SMOKE_PROJECT"]
    summary = fail_over_and_finish(
        tmp_path,
        os.environ["WATTRUN_SMOKE_STORE"],
        project=project,
        zones=os.environ["WATTRUN_SMOKE_ZONES"].replace(",", " ").split(),
        machine_types=os.environ.get("WATTRUN_SMOKE_MACHINE_TYPES", "g2-standard-4"),
        service_account=os.environ.get("WATTRUN_SMOKE_SERVICE_ACCOUNT"),
    )
    assert "CUDA" in summary["trials"][0]["provider"]
    assert summary["energy"]["measured_joules"] > 0

    group = group_of(summary)
    print(
        f"\nThe group, now deleted: {console.group_url(project, group)}\nIts logs: {console.logs_url(project, group)}"
    )
    recent = f'{console.logs_query(project, group)} timestamp>="{summary["started"]}"'
    query = {"resourceNames": [f"projects/{project}"], "filter": recent, "orderBy": "timestamp desc", "pageSize": 1000}
    with AuthorizedSession(identity(None, "")) as session:
        reply = session.post("https://logging.googleapis.com/v2/entries:list", json=query)
    assert "wattrun: running the worker" in reply.text
