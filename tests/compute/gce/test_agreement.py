"""Where Google's documents say that a plain approach goes wrong."""

import pytest

from tests.support.compute_standin.errors import quota, stockout
from tests.support.groups import IDLE, ZONE_A, ZONE_B, ZONE_EU, gce_backend, gce_spec, make_group, running_group
from tests.support.waiting import wait_until
from wattrun.compute.gce import api, watch
from wattrun.compute.gce.backend import GceBackend
from wattrun.errors import InputError, WattrunError
from wattrun.spec.machines import refuse_unsupported_gpus, with_disk_for


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(api, "RETRY_SECONDS", 0)


def fault_of(backend, group):
    group = backend.create(group, IDLE)
    return wait_until(lambda: backend.observe(group).fault)


def test_a_group_is_deleted_though_nothing_can_be_listed(cloud):
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    for method in ("zoneOperations.list", "zoneOperations.get", "instanceTemplates.list"):
        cloud.refuse(method, 403, "rateLimitExceeded")
    before = len(cloud.requests)
    wait_until(lambda: backend.delete(group))
    assert [call.method for call in cloud.requests[before:][:2]] == [
        "instanceGroupManagers.get",
        "instanceGroupManagers.delete",
    ]
    assert cloud.left() == []


def test_a_group_that_is_not_ready_to_go_is_asked_again_and_not_waited_for(cloud):
    backend = gce_backend()
    group, vms = running_group(backend, make_group())
    cloud.refuse("instanceGroupManagers.delete", 400, "resourceNotReady", times=2)
    assert [backend.delete(group), backend.delete(group)] == [False, False]
    assert (len(cloud.calls("instanceGroupManagers.delete")), cloud.billing()) == (2, vms)
    wait_until(lambda: backend.delete(group))
    assert cloud.left() == []


def test_a_deletion_that_failed_in_another_process_is_reported(cloud):
    group, _ = running_group(gce_backend(), make_group())
    cloud.fail_deletes(times=1)
    assert not gce_backend().delete(group)
    with pytest.raises(WattrunError, match="INTERNAL_ERROR"):
        gce_backend().delete(group)


def test_a_stockout_shows_though_operations_cannot_be_listed(cloud):
    cloud.refuse("zoneOperations.list", 403, "rateLimitExceeded")
    cloud.fail_vms(ZONE_A)
    assert fault_of(gce_backend(), make_group()).code == "ZONE_RESOURCE_POOL_EXHAUSTED"


def test_operations_are_listed_unfiltered_and_seldom_but_at_once_for_a_new_error(cloud, monkeypatch):
    monkeypatch.setattr(watch, "LIST_PAUSE_SECONDS", 600)
    cloud.settings.retry_seconds = 0
    cloud.fail_vms(ZONE_A, channels=[])
    backend = gce_backend()
    group = backend.create(make_group(), IDLE)
    wait_until(cloud.vms)
    for _ in range(10):
        backend.observe(group)
    (listing,) = cloud.calls("zoneOperations.list")
    assert "filter" not in listing.params
    with cloud.lock:
        cloud.clear_faults()
        cloud.fail_vms(ZONE_A, stockout(zones_available=[ZONE_EU]))
    assert wait_until(lambda: backend.observe(group).fault).zones_with_room == [ZONE_EU]
    assert len(cloud.calls("zoneOperations.list")) <= 2


def test_a_zone_that_does_not_answer_is_ruled_out_and_leaves_nothing(cloud, hasty):
    cloud.cut_off(ZONE_A)
    backend, group = gce_backend(), make_group()
    fault = backend.create(group, IDLE)
    assert (fault.code, fault.rules_out) == ("ZONE_UNREACHABLE", "whole_zone")
    assert backend.delete(group)
    assert cloud.left() == []


def test_a_group_in_a_zone_that_does_not_answer_is_listed_and_never_called_gone(cloud, hasty):
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    cloud.cut_off(ZONE_A)
    assert [found.name for found in backend.groups()] == [group.name]
    with pytest.raises(WattrunError, match="failed to answer"):
        backend.delete(group)


@pytest.mark.parametrize(
    ("metric", "limit", "machine_type", "advice"),
    [
        ("SSD_TOTAL_GB", 250, "g2-standard-4", "or compute.disk_gb"),
        ("IN_USE_ADDRESSES", 2, "g2-standard-4", "set compute.external_ip to false"),
        ("N2_CPUS", 8, "n2-standard-4", "N2_CPUS quota in us-central1"),
        ("CPUS_ALL_REGIONS", 11, "n2-standard-4", "CPUS_ALL_REGIONS"),
    ],
)
@pytest.mark.parametrize(("min_size", "worth_waiting"), [(None, False), (2, True)])
def test_a_quota_that_holds_two_vms_is_waited_for_only_if_two_will_do(
    cloud, metric, limit, machine_type, advice, min_size, worth_waiting
):
    cloud.settings.quotas = {metric: limit}
    fault = fault_of(gce_backend(size=3, min_size=min_size, disk_gb=100), make_group(size=3, machine_type=machine_type))
    assert (fault.quota, fault.shortage) == (metric, worth_waiting)
    assert advice in fault.advice


@pytest.mark.parametrize(("zones", "worth_waiting"), [([ZONE_A, ZONE_B], False), ([ZONE_A, ZONE_EU], True)])
def test_a_regions_quota_must_hold_the_whole_run_unless_another_region_can_help(cloud, zones, worth_waiting):
    cloud.fail_vms(ZONE_A, quota(limit=6, region="us-central1"))
    assert fault_of(gce_backend(size=8, zones=zones), make_group(size=5)).shortage is worth_waiting


def test_flex_start_vms_beyond_the_quota_are_not_taken_for_a_queue(cloud):
    cloud.settings.gpu_quota, cloud.settings.capacity = {"us-central1": 2}, {ZONE_A: 0}
    fault = fault_of(gce_backend(provisioning="flex-start", size=3), make_group(size=3))
    assert (fault.detail, fault.shortage, len(fault.vms)) == ("NVIDIA_L4_GPUS, limit 2", False, 1)


def disk_in_template(cloud):
    (insert,) = cloud.calls("instanceTemplates.insert")
    return int(insert.body["properties"]["disks"][0]["initializeParams"]["diskSizeGb"])


@pytest.mark.parametrize(("stated", "model_gb", "expected"), [(None, 0.1, 41), (None, 5, 55), (30, 5, 30)])
def test_a_disk_has_40_gb_and_room_for_the_models_unless_its_size_is_stated(cloud, stated, model_gb, expected):
    compute = with_disk_for(gce_spec(disk_gb=stated), int(model_gb * 2**30))
    running_group(GceBackend(compute, None), make_group())
    assert disk_in_template(cloud) == expected


def test_a_disk_is_as_large_as_the_users_image(cloud):
    image = "projects/acme-ml/global/images/large"
    cloud.settings.images, cloud.settings.image_gb = {image}, 150
    running_group(gce_backend(image=image), make_group())
    assert disk_in_template(cloud) == 150


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"machine_types": ["g2-standard-4", "a4-highgpu-8g"]}, "compute.machine_types: .* nvidia-b200"),
        *(
            ({"machine_types": ["n1-standard-4"], "accelerator": f"nvidia-tesla-{gpu}"}, f"accelerator: .*{gpu}")
            for gpu in ("v100", "p100", "p4")
        ),
    ],
)
def test_a_gpu_that_the_runtime_has_no_code_for_is_refused(settings, named):
    with pytest.raises(InputError, match=named):
        refuse_unsupported_gpus(gce_spec(**settings))
