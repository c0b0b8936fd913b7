"""What other tests take on trust from the stand-in."""

import time

import pytest

from tests.support.groups import IDLE, ZONE_A, gce_backend, make_group, names_in, running_group
from tests.support.waiting import wait_until


@pytest.mark.parametrize(("provisioning", "code"), [("standard", "ZONE_RESOURCE_POOL_EXHAUSTED"), ("flex-start", None)])
def test_a_zone_supplies_its_capacity_and_the_rest_fail_or_queue(cloud, provisioning, code):
    cloud.settings.capacity = {ZONE_A: 3}
    backend = gce_backend(provisioning=provisioning)
    group = backend.create(make_group(size=5), IDLE)
    wait_until(lambda: len(names_in(backend, group, "running")) == 3)
    assert len(names_in(backend, group, "pending")) == 2
    assert getattr(backend.observe(group).fault, "code", None) == code


def test_vms_can_arrive_one_by_one(cloud):
    cloud.settings.arrival_seconds = 100
    gce_backend().create(make_group(size=3), IDLE)
    wait_until(cloud.billing)
    for expected in (1, 2, 3):
        assert len(cloud.billing()) == expected
        cloud.advance(101)


def test_a_vm_is_billed_until_its_termination_time_however_far_the_clock_jumps(cloud):
    running_group(gce_backend(), make_group(deadline=time.time() + 1000))
    cloud.advance(5000)
    wait_until(lambda: not cloud.billing())
    (bill,) = cloud.billed()
    assert (bill.zone, bill.seconds) == (ZONE_A, pytest.approx(1000, abs=30))
