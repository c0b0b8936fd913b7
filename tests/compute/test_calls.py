"""The backend against an API that drops replies, limits rates, pages and forgets."""

import time

import pytest

from tests.support.compute_standin import CHANNELS
from tests.support.groups import (
    IDLE,
    PROJECT,
    ZONE_A,
    ZONE_EU,
    gce_backend,
    make_group,
    names_in,
    running_group,
)
from tests.support.waiting import wait_until
from wattrun.compute.gce import api
from wattrun.errors import FatalError, WattrunError


@pytest.mark.parametrize("method", ["instanceTemplates.insert", "instanceGroupManagers.insert"])
def test_a_reply_lost_after_the_insert_took_effect_makes_one_group(cloud, method):
    cloud.lose_reply(method)
    group, vms = running_group(gce_backend(), make_group())
    first, second = cloud.calls(method)
    assert first.params["requestId"] == second.params["requestId"]
    assert group.operation
    assert cloud.left() == [f"group/{group.name}", f"template/{group.name}", f"vm/{vms[0]}"]


@pytest.mark.parametrize(
    ("status", "reason"), [(403, "rateLimitExceeded"), (429, "rateLimitExceeded"), (503, "backendError")]
)
def test_rate_limits_and_server_errors_are_retried_with_one_request_id(cloud, status, reason):
    text = "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'."
    cloud.refuse("instanceGroupManagers.insert", status, reason, text, times=1)
    running_group(gce_backend(), make_group())
    first, second = cloud.calls("instanceGroupManagers.insert")
    assert first.params["requestId"] == second.params["requestId"]
    assert second.at - first.at >= 0.25


def test_an_api_that_stays_down_is_an_error_and_never_an_empty_answer(cloud, monkeypatch):
    monkeypatch.setattr(api, "RETRY_SECONDS", 0)
    cloud.refuse(None, 503, "backendError")
    for call in (lambda: gce_backend().observe(make_group()), lambda: gce_backend().delete(make_group())):
        with pytest.raises(WattrunError, match=r"failed to answer .* in acme-ml"):
            call()


def test_calls_are_paced(cloud, monkeypatch):
    gce_backend().groups()
    monkeypatch.setattr(api, "CALLS_PER_SECOND", 10)
    started = time.monotonic()
    for _ in range(14):
        gce_backend().groups()
    assert time.monotonic() - started >= 0.39  # 14 calls, of which the first 10 may go at once.


@pytest.mark.parametrize("channel", CHANNELS)
def test_paged_lists_are_read_to_the_end(cloud, channel):
    cloud.settings.page_size, cloud.settings.retry_seconds = 2, 60
    cloud.fail_vms(ZONE_A, channels=[channel], room=4)
    backend = gce_backend()
    group = backend.create(make_group(size=7), IDLE)
    wait_until(lambda: len(names_in(backend, group, "running")) == 4)
    assert backend.observe(group).fault.vms == names_in(backend, group, "pending")
    assert len(names_in(backend, group, "pending")) == 3


def test_groups_are_found_across_zones_and_pages_and_by_their_template_alone(cloud):
    cloud.settings.page_size = 2
    backend = gce_backend()
    made = [make_group(number, zone=[ZONE_A, ZONE_EU][number % 2]) for number in range(5)]
    for group in made:
        backend.create(group, IDLE)
    cloud.vanish(made[3].name)
    assert sorted(backend.groups(), key=lambda group: group.name) == made


def test_an_expired_operation_is_no_failure(cloud):
    backend = gce_backend()
    group, vms = running_group(backend, make_group())
    backend.release(group, vms)
    wait_until(lambda: not cloud.vms())
    cloud.expire_operations()
    seen = wait_until(lambda: not (seen := backend.observe(group)).vms and seen)
    assert (seen.exists, seen.fault) == (True, None)
    assert cloud.calls("zoneOperations.get")
    wait_until(lambda: backend.delete(group))


def test_a_healthy_group_costs_one_call_to_observe(cloud):
    backend = gce_backend()
    group, vms = running_group(backend, make_group(size=3))
    before = len(cloud.requests)
    backend.observe(group, frozenset(vms))
    assert len(cloud.requests) == before + 1


def test_a_second_create_adopts_the_group_with_its_operation(cloud):
    group, _ = running_group(gce_backend(), wanted := make_group())
    assert gce_backend().create(wanted, IDLE) == group


def test_somebody_elses_group_of_the_same_name_is_neither_adopted_nor_deleted(cloud):
    backend = gce_backend()
    theirs, _ = running_group(backend, make_group())
    cloud.state.groups[PROJECT, ZONE_A, theirs.name].body["description"] = "Production"
    cloud.state.templates[f"projects/{PROJECT}/global/instanceTemplates/{theirs.name}"]["description"] = ""
    with pytest.raises(FatalError, match="was not made by this run"):
        backend.create(theirs, IDLE)
    assert backend.delete(theirs)
    assert backend.groups() == []
    assert len(cloud.left()) == 3


def test_a_replaced_vms_old_errors_are_not_held_against_its_successor(cloud):
    cloud.settings.retry_seconds = 0
    cloud.fail_vms(ZONE_A, times=1)
    backend = gce_backend()
    group, (lost,) = running_group(backend, make_group())
    cloud.fail_vms(ZONE_A, channels=[])
    backend.replace(group, IDLE, lost, f"{group.name}-r1")
    assert names_in(backend, group, "pending") == [f"{group.name}-r1"]
    assert backend.observe(group).fault is None


def test_a_successor_that_needs_its_predecessors_quota_is_pending_and_not_failed(cloud):
    cloud.settings.gpu_quota, cloud.settings.delete_seconds, cloud.settings.retry_seconds = {"us-central1": 1}, 37, 60
    backend = gce_backend()
    group, (hung,) = running_group(backend, make_group())
    backend.replace(group, IDLE, hung, f"{group.name}-r1")
    wait_until(lambda: cloud.first_shown)
    for _ in ("while it is being deleted", "and until the group's next try"):
        assert backend.observe(group).fault is None
        cloud.advance(40)
    assert wait_until(lambda: names_in(backend, group, "running")) == [f"{group.name}-r1"]


def test_a_preempted_vm_stays_stopped_and_costs_nothing(cloud):
    backend = gce_backend(provisioning="spot")
    group, (vm,) = running_group(backend, make_group())
    cloud.preempt(vm)
    cloud.advance(600)
    assert names_in(backend, group, "stopped") == [vm]
    assert cloud.billing() == []


def test_a_failed_deletion_is_reported_and_asked_for_again(cloud):
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    cloud.fail_deletes(times=1)
    assert not backend.delete(group)
    with pytest.raises(WattrunError, match=r"may still be billing.*INTERNAL_ERROR"):
        backend.delete(group)
    wait_until(lambda: backend.delete(group))
    assert cloud.left() == []


@pytest.mark.parametrize("method", ["instanceGroupManagers.delete", "instanceTemplates.delete"])
def test_a_refused_deletion_is_reported(cloud, method):
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    cloud.refuse(method, 403, "forbidden", "Required 'delete' permission")
    with pytest.raises(WattrunError, match="Required 'delete' permission"):
        wait_until(lambda: backend.delete(group))


def test_a_deletion_under_way_is_not_asked_for_twice_and_keeps_the_template_until_it_ends(cloud):
    cloud.settings.delete_seconds = 80
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    assert [backend.delete(group) for _ in range(3)] == [False] * 3
    assert len(cloud.calls("instanceGroupManagers.delete")) == 1
    assert not cloud.calls("instanceTemplates.delete")
    cloud.advance(81)
    wait_until(lambda: backend.delete(group))
    assert cloud.left() == []


def test_a_group_can_be_deleted_while_its_insert_is_still_running(cloud):
    cloud.settings.insert_seconds = 0.2
    backend = gce_backend()
    group = backend.create(make_group(), IDLE)
    wait_until(lambda: backend.delete(group))
    assert cloud.left() == []


@pytest.mark.parametrize("late", [False, True], ids=["refused at once", "failing in its operation"])
def test_a_template_that_another_group_uses_is_reported(cloud, late):
    backend = gce_backend()
    group, _ = running_group(backend, make_group())
    body = {"name": "theirs", "baseInstanceName": "theirs", "targetSize": 0}
    body["instanceTemplate"] = f"projects/{PROJECT}/global/instanceTemplates/{group.name}"
    api.Api(PROJECT, None).change("InstanceGroupManagers.insert", zone=ZONE_A, instance_group_manager_resource=body)
    if late:
        cloud.refuse_used_templates_late()
    with pytest.raises(WattrunError, match=r"already being used by .*theirs"):
        wait_until(lambda: backend.delete(group))
