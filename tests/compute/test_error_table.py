"""Each of Compute Engine's errors, from the wire to the next zone that is asked."""

import time

import pytest

from tests.support.compute_standin import CHANNELS
from tests.support.compute_standin.errors import error, quota, stockout
from tests.support.groups import (
    IDLE,
    ZONE_A,
    ZONE_B,
    ZONE_EU,
    finish_search,
    gce_backend,
    make_group,
    running_group,
    start_search,
)
from tests.support.waiting import wait_until
from wattrun.compute.failover.decision import GiveUp, KeepWaiting

NEXT_ZONE, NEXT_REGION, STOP = [ZONE_A, ZONE_B], [ZONE_A, ZONE_EU], [ZONE_A]
POLICY = "Constraint constraints/{} violated for project 123."

VM_ERRORS = [
    (error("ZONE_RESOURCE_POOL_EXHAUSTED"), NEXT_ZONE),
    (error("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"), NEXT_ZONE),
    (error("RESOURCE_POOL_EXHAUSTED"), NEXT_ZONE),
    (error("INSUFFICIENT_CAPACITY"), NEXT_ZONE),
    (error("insufficientCapacity"), NEXT_ZONE),
    (error("POOL_CAPACITY_INSUFFICIENT"), NEXT_ZONE),
    (error("REGION_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"), NEXT_REGION),
    (stockout(reason="configuration_availability"), NEXT_ZONE),
    (stockout(reason="gpu_availability,cpu_availability", zones_available=["us-east1-b", ZONE_EU]), NEXT_REGION),
    (stockout(zones_available=["us-east1-b"]), NEXT_ZONE),
    (quota(limit=8, region="us-central1"), NEXT_REGION),
    (quota("SSD_TOTAL_GB", 500, region="us-central1"), NEXT_REGION),
    (quota(limit=8, zone=ZONE_A), NEXT_ZONE),
    (quota("GPUS_ALL_REGIONS", 0), STOP),
    (quota("CPUS_ALL_REGIONS", 32), STOP),
    (error("IP_SPACE_EXHAUSTED"), NEXT_REGION),
    (error("IP_SPACE_EXHAUSTED_WITH_DETAILS"), NEXT_REGION),
    (error("PERMISSIONS_ERROR", "Required 'compute.instances.create' permission."), STOP),
    (error("SERVICE_ACCOUNT_ACCESS_DENIED"), STOP),
    (error("IAM_PERMISSION_DENIED"), STOP),
    (error("CONDITION_NOT_MET", POLICY.format("compute.vmExternalIpAccess")), STOP),
    (error("CONDITION_NOT_MET", POLICY.format("compute.trustedImageProjects")), STOP),
    (error("CONDITION_NOT_MET", POLICY.format("gcp.resourceLocations")), NEXT_REGION),
    (error("INVALID_FIELD_VALUE", "Machine type with name 'g2-standard-4' does not exist in zone."), NEXT_ZONE),
    (error("RESOURCE_NOT_FOUND", "The resource 'projects/p/global/networks/nope' was not found"), STOP),
    (error("INVALID_USAGE", "Specified reservation 'r' does not have available resources for the request."), NEXT_ZONE),
    (error("INVALID_USAGE", "Specified reservations [r] do not exist."), STOP),
    (error("RESOURCE_NOT_READY", "Cannot use reservation, it requires reservation to be in READY state."), STOP),
    (error("INVALID_USAGE", "No available resources in specified reservations: the machine type differs."), STOP),
    (error("UNSUPPORTED_OPERATION", "Instance failed to start due to preemption."), NEXT_ZONE),
]

REFUSALS = [
    (403, "forbidden", "Required 'compute.instanceGroupManagers.create' permission for 'projects/p'", STOP),
    (403, "forbidden", "Permission denied on 'locations/us-central1-a' (or it may not exist).", NEXT_ZONE),
    (403, "forbidden", "Location us-central1-a is not found or access is unauthorized.", NEXT_ZONE),
    (403, "accessNotConfigured", "Compute Engine API has not been used in project 123 before.", STOP),
    (429, "quotaExceeded", "Quota 'INSTANCE_GROUP_MANAGERS' exceeded. Limit: 50.0 in region us-central1.", NEXT_REGION),
    (403, "quotaExceeded", "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally.", STOP),
    (412, "conditionNotMet", POLICY.format("gcp.resourceLocations"), NEXT_REGION),
    (404, "notFound", "The resource 'projects/p/global/networks/nope' was not found", STOP),
    (400, "invalid", "Invalid value for field 'resource.targetSize': '-1'.", STOP),
]


@pytest.mark.parametrize(("failure", "asked"), VM_ERRORS, ids=[failure["code"] for failure, _ in VM_ERRORS])
def test_a_vms_error_decides_where_to_ask_next(cloud, failure, asked):
    cloud.fail_vms(ZONE_A, failure)
    zones, message = finish_search(start_search())
    assert zones == asked
    assert failure["code"] in message if asked == STOP else message is None


@pytest.mark.parametrize(("status", "reason", "text", "asked"), REFUSALS)
def test_a_refused_request_decides_where_to_ask_next(cloud, status, reason, text, asked):
    cloud.refuse("instanceGroupManagers.insert", status, reason, text, zone=ZONE_A)
    zones, message = finish_search(start_search())
    assert zones == asked
    assert reason in message if asked == STOP else message is None
    assert len(cloud.calls("instanceGroupManagers.insert", ZONE_A)) == 1


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(
    ("failure", "asked"),
    [(stockout(), NEXT_ZONE), (quota(limit=0, region="us-central1"), NEXT_REGION), (quota("GPUS_ALL_REGIONS"), STOP)],
    ids=["stockout", "regional quota", "global quota"],
)
def test_any_single_channel_is_enough_after_a_done_operation(cloud, channel, failure, asked):
    cloud.fail_vms(ZONE_A, failure, channels=[channel])
    assert finish_search(start_search())[0] == asked


def test_the_next_zone_is_asked_while_the_empty_group_is_still_being_deleted(cloud):
    cloud.settings.delete_seconds = 80
    cloud.fail_vms(ZONE_A)
    assert finish_search(start_search()) == (NEXT_ZONE, None)
    assert "group/wattrun-demo-0a1b-1" in cloud.left()
    assert len(cloud.calls("instanceGroupManagers.delete", ZONE_A)) == 1


def test_with_nowhere_left_the_message_lists_each_zone_and_what_to_do(cloud):
    cloud.fail_vms(ZONE_EU, quota(limit=2, region="europe-west4"))
    cloud.fail_vms(None)
    _, message = finish_search(start_search(size=4))
    lines = message.splitlines()
    assert [line.split()[0] for line in lines[1:4]] == [ZONE_A, ZONE_B, ZONE_EU]
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in lines[1]
    assert "QUOTA_EXCEEDED: NVIDIA_L4_GPUS, limit 2" in lines[3]
    assert "Ask for more NVIDIA_L4_GPUS quota in europe-west4" in message


def test_unsupported_operation_on_the_group_itself_stops(cloud):
    cloud.fail_group(ZONE_A, error("UNSUPPORTED_OPERATION", "Spot cannot DELETE."))
    zones, message = finish_search(start_search())
    assert zones == STOP
    assert "Spot cannot DELETE." in message


@pytest.mark.parametrize("absent", ["n1-standard-4", "nvidia-tesla-t4"])
def test_a_type_that_the_zone_lacks_is_labelled_as_configuration(cloud, absent):
    cloud.settings.absent_types = {(ZONE_A, absent)}
    search = start_search(machine_types=["n1-standard-4"], accelerator="nvidia-tesla-t4")
    assert finish_search(search) == (NEXT_ZONE, None)
    fault = search.attempts[0].fault
    assert (fault.detail, fault.shortage) == ("not offered in this zone", False)


def test_a_missing_image_stops_before_any_group_is_made(cloud):
    zones, message = finish_search(start_search(image="projects/acme-ml/global/images/typo"))
    assert zones == STOP
    assert "images/typo' was not found" in message
    assert cloud.left() == []


def test_a_zone_that_does_not_exist_is_passed_over_for_every_type_and_leaves_nothing(cloud):
    cloud.fail_vms(ZONE_A, machine_type="g2-standard-4")
    search = start_search(zones=["us-central1-z", ZONE_A], machine_types=["g2-standard-4", "a2-highgpu-1g"])
    assert finish_search(search) == (["us-central1-z", ZONE_A, ZONE_A], None)
    assert "template/wattrun-demo-0a1b-1" not in cloud.left()


def test_regional_gpu_quota_skips_other_sizes_with_that_gpu_but_not_other_gpus(cloud):
    cloud.fail_vms(None, quota(region="us-central1"), machine_type="g2-standard-4")
    search = start_search(zones=[ZONE_A, ZONE_B], machine_types=["g2-standard-4", "g2-standard-8", "a2-highgpu-1g"])
    finish_search(search)
    assert [attempt.group.machine_type for attempt in search.attempts] == ["g2-standard-4", "a2-highgpu-1g"]


def step_after(search, seconds):
    wait_until(lambda: search.run.backend.observe(search.attempts[-1].group).fault)
    return search.look(time.time() + seconds)


@pytest.mark.parametrize("code", ["RESOURCE_OPERATION_RATE_EXCEEDED", "RESOURCE_NOT_READY", "NEVER_SEEN_BEFORE"])
def test_a_passing_or_unknown_error_is_waited_for_briefly_and_then_shown_as_sent(cloud, code):
    cloud.fail_vms(ZONE_A, error(code, "Exactly these words."))
    search = start_search()
    assert step_after(search, 0) == KeepWaiting()
    search.act(later := step_after(search, 61))
    assert (later.keep, later.fault.code, later.fault.message) == ([], code, "Exactly these words.")
    assert finish_search(search) == (NEXT_ZONE, None)


def test_an_error_that_clears_leaves_no_stale_fault(cloud):
    cloud.settings.retry_seconds = 0.05
    cloud.fail_vms(ZONE_A, error("RESOURCE_NOT_READY"), times=2)
    search = start_search()
    assert finish_search(search) == ([ZONE_A], None)
    assert search.run.backend.observe(search.attempts[0].group).fault is None


@pytest.mark.parametrize("delete_seconds", [0, 0.4], ids=["gone before the error is read", "still going"])
def test_quota_held_by_our_abandoned_group_is_waited_out(cloud, delete_seconds):
    cloud.settings.gpu_quota, cloud.settings.retry_seconds = {"us-central1": 2}, 0.2
    cloud.settings.delete_seconds = delete_seconds
    cloud.fail_vms(ZONE_A, room=1, machine_type="g2-standard-4")
    cloud.fail_vms(ZONE_A, quota(limit=2, region="us-central1"), machine_type="g2-standard-8", times=1)
    search = start_search(size=2, zones=[ZONE_A], machine_types=["g2-standard-4", "g2-standard-8"])
    wait_until(lambda: "RUNNING" in cloud.vms().values())
    assert finish_search(search) == ([ZONE_A, ZONE_A], None)
    assert any(group.errors for group in cloud.state.groups.values() if group.body["name"].endswith("-2"))


def test_quota_held_by_a_sibling_run_is_waited_out_within_a_bound(cloud):
    cloud.settings.gpu_quota, cloud.settings.retry_seconds = {"us-central1": 1}, 0.2
    sibling, _ = running_group(gce_backend(), make_group(owner="wattrun-sibling"), IDLE)
    search = start_search(zones=[ZONE_A])
    assert step_after(search, 0) == KeepWaiting()
    search.act(afresh := step_after(search, 301))
    assert "wattrun-sibling-1 holds some" in afresh.fault.advice
    assert search.look(time.time() + 1801) == GiveUp()
    gce_backend().delete(sibling)
    assert finish_search(search) == ([ZONE_A, ZONE_A], None)


def test_quota_is_not_waited_for_when_our_other_groups_are_empty_or_it_could_never_suffice(cloud):
    cloud.settings.delete_seconds = 80
    cloud.fail_vms(ZONE_A)
    cloud.fail_vms(ZONE_B, quota(limit=8, region="us-central1"))
    assert finish_search(start_search()) == ([ZONE_A, ZONE_B, ZONE_EU], None)
    cloud.settings.gpu_quota = {"europe-west4": 1}
    _, message = finish_search(start_search("wattrun-big", zones=[ZONE_EU], size=2))
    assert "limit 1" in message
