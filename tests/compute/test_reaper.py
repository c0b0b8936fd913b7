import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.support.groups import PROJECT, ZONE_A, ZONE_EU, gce_backend, make_group, running_group
from wattrun.cli import app
from wattrun.compute import deletion
from wattrun.compute.gce.api import Api


@pytest.fixture
def litter(cloud, monkeypatch):
    """Three overdue leftovers. Returns what must outlive a reaping: a run in good time, and a user's copy of ours."""
    monkeypatch.setattr(deletion, "PAUSE_SECONDS", 0.02)
    backend, api, past = gce_backend(provisioning="spot"), Api(PROJECT, None), time.time() - 60
    _, (working,) = running_group(backend, make_group(0))
    for number, zone in enumerate([ZONE_A, ZONE_EU, ZONE_EU], 1):
        running_group(backend, make_group(number, zone=zone, deadline=past))
    cloud.vanish("wattrun-demo-0a1b-3")
    copy = api.get("InstanceTemplates.get", instance_template="wattrun-demo-0a1b-1") | {"name": "wattrun-my-copy"}
    api.change("InstanceTemplates.insert", instance_template_resource=copy)
    return ["group/wattrun-demo-0a1b-0", "template/wattrun-demo-0a1b-0", "template/wattrun-my-copy", f"vm/{working}"]


def reap(*options):
    return CliRunner().invoke(app, ["reap", "--project", PROJECT, *options])


def test_reap_deletes_only_what_is_ours_and_overdue(cloud, litter):
    result = reap()
    assert (result.exit_code, result.stderr) == (0, "Deleted 3 groups.\n")
    assert cloud.left() == litter
    assert "Nothing of wattrun's is overdue" in reap().stderr


def test_a_dry_run_lists_them_and_deletes_nothing(cloud, litter):
    before = cloud.left()
    listed = reap("--dry-run").stdout.splitlines()
    assert [line.partition(":")[0] for line in listed] == [f"wattrun-demo-0a1b-{number}" for number in (1, 2, 3)]
    assert cloud.left() == before


def test_one_group_that_will_not_go_is_reported_after_the_rest_have_gone(cloud, litter):
    cloud.fail_deletes(zone=ZONE_A)
    assert "wattrun-demo-0a1b-1" in str(reap().exception)
    assert [name for name in cloud.left() if name.startswith("group/")] == [litter[0], "group/wattrun-demo-0a1b-1"]


def test_a_zone_that_is_down_holds_up_only_its_own_group(cloud, litter, monkeypatch):
    monkeypatch.setattr("wattrun.compute.gce.api.RETRY_SECONDS", 0)
    cloud.cut_off(ZONE_A)
    assert "wattrun-demo-0a1b-1: Compute Engine failed to answer" in str(reap().exception)
    assert [name for name in cloud.left() if name.endswith(("0a1b-2", "0a1b-3"))] == []


def test_the_operator_finds_its_projects_in_experiment_files_despite_a_broken_one(cloud, litter, tmp_path):
    from wattrun.airflow.reaper import ReapOperator

    compute = {"backend": "gce", "project": PROJECT, "zones": [ZONE_A]}
    (tmp_path / "a.yaml").write_text("name: [")
    (tmp_path / "b.yaml").write_text(yaml.safe_dump({"name": "b", "logs": "x", "compute": compute, "store": "gs://b"}))
    assert len(ReapOperator(task_id="reap", experiments=tmp_path, projects=",").execute({})) == 3
    assert cloud.left() == litter


def test_with_no_cloud_the_operator_does_nothing(cloud, tmp_path):
    from wattrun.airflow.reaper import ReapOperator

    assert ReapOperator(task_id="reap", experiments=tmp_path / "absent", projects=",").execute({}) == []
    assert cloud.requests == []


def test_the_dag_is_unpaused_and_parses_without_heavy_imports():
    program = (
        "import runpy, sys; from airflow.sdk import DAG; made = []\n"
        "DAG.__exit__ = lambda dag, *_: made.append(dag)\n"
        "runpy.run_path(sys.argv[1])\n"
        "print(made[0].is_paused_upon_creation, {'google.auth', 'numpy', 'pyarrow'} & sys.modules.keys())"
    )
    dag_file = Path(__file__).parents[2] / "dags" / "reaper.py"
    printed = subprocess.run([sys.executable, "-c", program, dag_file], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines()[-1] == "False set()"
