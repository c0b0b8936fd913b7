"""What is asked for, and what is refused before asking."""

import time
from datetime import datetime

import pytest

from tests.support.compute_standin import rules
from tests.support.groups import IDLE, PROJECT, ZONE_A, ZONE_EU, gce_backend, gce_spec, make_group, running_group
from tests.support.waiting import wait_until
from wattrun.compute.backend import CustomBoot
from wattrun.compute.gce.api import Api
from wattrun.compute.gce.console import group_url, logs_query, logs_url
from wattrun.compute.gce.problems import RefusedError
from wattrun.errors import InputError
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.validation import validate

THEIRS = {
    "machineType": "n2-standard-8",
    "labels": {"team": "ml"},
    "disks": [{"boot": True, "initializeParams": {"sourceImage": max(rules.IMAGES)}}],
    "networkInterfaces": [{"network": "global/networks/default"}],
    "metadata": {"items": [{"key": "startup-script", "value": "echo hello"}, {"key": "mine", "value": "kept"}]},
}


def properties_for(cloud, boot=IDLE, group=None, **settings):
    kind = gce_spec(**settings).machine_types[0]
    running_group(gce_backend(**settings), group or make_group(machine_type=kind), boot)
    return cloud.calls("instanceTemplates.insert")[-1].body["properties"]


def add_template(name, properties):
    body = {"name": name, "properties": properties}
    Api(PROJECT, None).change("InstanceTemplates.insert", instance_template_resource=body)


@pytest.mark.parametrize(
    ("kind", "disk", "maintenance", "image"),
    [
        ("n1-standard-4", "pd-balanced", "TERMINATE", "nvidia-580"),
        ("g2-standard-24", "pd-balanced", "TERMINATE", "nvidia-580"),
        ("g4-standard-48", "hyperdisk-balanced", "TERMINATE", "nvidia-580"),
        ("a2-highgpu-1g", "pd-balanced", "TERMINATE", "nvidia-580"),
        ("a3-highgpu-8g", "hyperdisk-balanced", "TERMINATE", "nvidia-580"),
        ("e2-standard-4", "pd-balanced", "MIGRATE", "lts-amd64"),
        ("c4-standard-4", "hyperdisk-balanced", "MIGRATE", "lts-amd64"),
    ],
)
def test_each_family_gets_a_template_that_boots(cloud, kind, disk, maintenance, image):
    made = properties_for(cloud, machine_types=[kind, "n1-standard-8"], accelerator="nvidia-tesla-t4")
    assert made["disks"][0]["initializeParams"]["diskType"] == disk
    assert made["disks"][0]["initializeParams"]["sourceImage"].endswith(image)
    assert made["scheduling"]["onHostMaintenance"] == maintenance
    attached = [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}] if kind.startswith("n1") else None
    assert made.get("guestAccelerators") == attached


def test_google_ends_a_hung_standard_vm_at_the_deadline_and_makes_no_more(cloud):
    deadline = int(time.time()) + 1000
    scheduling = properties_for(cloud, group=make_group(deadline=deadline))["scheduling"]
    assert datetime.fromisoformat(scheduling["terminationTime"]).timestamp() == deadline
    cloud.advance(990)
    assert cloud.billing()
    cloud.advance(11)
    wait_until(lambda: not cloud.vms())


def test_spot_stops_and_has_no_time_limit(cloud):
    assert properties_for(cloud, provisioning="spot")["scheduling"] == {
        "provisioningModel": "SPOT",
        "instanceTerminationAction": "STOP",
        "onHostMaintenance": "TERMINATE",
        "automaticRestart": False,
    }


@pytest.mark.parametrize(("left", "seconds"), [(60, 600), (1200, 1200), (9000, 9000), (8 * 86400, 7 * 86400)])
def test_flex_start_runs_for_the_time_left_within_googles_bounds(cloud, left, seconds):
    group = make_group(deadline=time.time() + left)
    made = properties_for(cloud, group=group, provisioning="flex-start", max_run_time="30m")
    assert int(made["scheduling"]["maxRunDuration"]["seconds"]) == pytest.approx(seconds, abs=10)


def test_network_account_labels_and_reservation_reach_the_template(cloud):
    account = "vm@acme-ml.iam.gserviceaccount.com"
    group = make_group(zone=ZONE_EU, experiment="Reviews.V2")
    settings = {"subnet": "gpus", "external_ip": False, "labels": {"centre": 42}, "reservation": "held"}
    made = properties_for(cloud, group=group, service_account=account, **settings)
    assert made["networkInterfaces"] == [{"subnetwork": "projects/acme-ml/regions/europe-west4/subnetworks/gpus"}]
    assert made["serviceAccounts"][0]["email"] == account
    assert made["labels"] == {"centre": "42", "wattrun-run": group.owner, "wattrun-experiment": "reviews-v2"}
    assert made["reservationAffinity"]["values"] == ["held"]


def test_a_users_template_is_copied_with_a_time_limit_and_never_touched(cloud):
    add_template("mine", THEIRS)
    made = properties_for(cloud, CustomBoot(template="mine"))
    metadata = {item["key"]: item["value"] for item in made["metadata"]["items"]}
    assert (made["machineType"], made["labels"]["team"]) == ("n2-standard-8", "ml")
    assert (metadata["wattrun-script"], metadata["mine"]) == ("echo hello", "kept")
    assert made["scheduling"]["instanceTerminationAction"] == "DELETE"
    wait_until(lambda: gce_backend().delete(make_group()))
    assert cloud.left() == ["template/mine"]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"machineType": "g2-standard-4"}, "live migration"),
        ({"scheduling": {"instanceTerminationAction": "DELETE"}}, "needs Spot or a time limit"),
        ({"scheduling": {"provisioningModel": "CHEAP"}}, "Must be one of"),
        ({"labels": {"run": "manual__2027-01-02T06:00"}}, "Bad label"),
    ],
)
def test_the_stand_in_refuses_what_compute_engine_refuses(cloud, change, why):
    with pytest.raises(RefusedError, match=why):
        add_template("bad", THEIRS | change)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"zones": "us-central1"}, "write a zone, such as us-central1-a"),
        ({"accelerator": "nvidia-tesla-t4"}, "accelerator is for N1"),
        ({"accelerator": "T4"}, "such as nvidia-tesla-t4"),
        ({"machine_types": "a3-highgpu-1g"}, "only with provisioning: spot or flex-start"),
        ({"provisioning": "spot", "reservation": "held"}, "cannot use a reservation"),
        ({"provisioning": "flex-start", "max_run_time": "8d"}, "longest max_run_time is 7d"),
        ({"image": "ubuntu"}, "write projects/P/global/images/NAME"),
        (
            {"subnet": "regions/europe-west4/subnetworks/gpus"},
            "the subnet is in europe-west4, and us-central1-a is not",
        ),
        ({"labels": {"team": "ML"}}, "a value of up to 63 of a-z"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_call(settings, message):
    with pytest.raises(InputError, match=message):
        validate(ComputeSpec, {"backend": "gce", "project": PROJECT, "zones": ZONE_A} | settings, section=("compute",))


def test_zones_may_be_typed_loosely():
    assert gce_spec(zones="US-Central1-A, us-central1-a ,europe-west4-a").zones == [ZONE_A, ZONE_EU]


def test_console_links_name_the_group_and_both_logs():
    group = make_group()
    assert group_url(PROJECT, group).endswith("/details/us-central1-a/wattrun-demo-0a1b-1?project=acme-ml")
    assert 'logs/GCEMetadataScripts") labels.instance_name:"wattrun-demo-0a1b-1-"' in logs_query(PROJECT, group)
    assert "query=resource.type%3D%22gce_instance%22%20logName" in logs_url(PROJECT, group)
