"""The policy over time, with no cloud."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.groups import ZONE_A, ZONE_B, ZONE_EU, gce_spec, make_group
from wattrun.compute.backend import Observation, Vm
from wattrun.compute.failover import GiveUp, KeepWaiting, MoveTo, Ready, candidates, next_step
from wattrun.store.records.groups import Attempt, Fault, Scope

DRY = Fault(code="ZONE_RESOURCE_POOL_EXHAUSTED", message="", shortage=True)
NEVER = Fault(code="invalid", message="")
NOBODY = frozenset()


def attempt(zone=ZONE_A, started=0, fault=None, size=1, operation="insert", machine_type="g2-standard-4"):
    group = make_group(zone=zone, size=size, operation=operation, machine_type=machine_type, deadline=started + 1e5)
    return Attempt(group=group, started=started, fault=fault)


def seeing(*states, fault=None, failed=None):
    if fault and failed:
        fault = fault.model_copy(update={"vms": failed})
    return Observation(True, [Vm(f"vm{index}", state) for index, state in enumerate(states)], fault)


def play(compute, world, refused=False):
    """Run a whole search in which `world(place)` is the fault that a place gives. Returns the asks and the end."""
    place, attempts, now = candidates(compute)[0], [], 0
    while True:
        fault = world(place)
        attempts.append(attempt(place.zone, now, fault if refused else None, machine_type=place.machine_type))
        seen = Observation(False) if refused else seeing("pending", fault=fault)
        while isinstance(step := next_step(compute, attempts, seen, NOBODY, now := now + 10), KeepWaiting):
            assert now < 1e5
        if isinstance(step, GiveUp):
            return [(one.group.zone, one.started) for one in attempts], now
        attempts[-1], place = attempts[-1].model_copy(update={"fault": step.fault}), step.placement


def test_a_running_vm_is_not_ready_until_its_model_is_loaded():
    compute, attempts = gce_spec(), [attempt()]
    assert next_step(compute, attempts, seeing("running"), NOBODY, 60) == KeepWaiting()
    assert next_step(compute, attempts, seeing("running"), frozenset({"vm0"}), 60) == Ready(["vm0"])
    assert next_step(compute, attempts, seeing("running"), NOBODY, 901).fault.code == "BOOT_TIMEOUT"


def test_an_impatient_run_asks_each_place_once_without_pausing():
    assert play(gce_spec(), lambda _: DRY) == ([(ZONE_A, 0), (ZONE_B, 10), (ZONE_EU, 20)], 30)


def test_a_patient_run_takes_turns_in_the_dry_zones_and_never_returns_to_a_hopeless_one():
    asked, end = play(gce_spec(wait_for_capacity="15m"), lambda place: NEVER if place.zone == ZONE_B else DRY)
    assert asked == [(ZONE_A, 0), (ZONE_B, 10), (ZONE_EU, 20), (ZONE_A, 320), (ZONE_EU, 620)]
    assert end == 900


def test_a_patient_run_whose_last_zone_is_hopeless_goes_back_at_once():
    asked, _ = play(gce_spec(wait_for_capacity="2m"), lambda place: NEVER if place.zone == ZONE_EU else DRY)
    assert asked == [(ZONE_A, 0), (ZONE_B, 10), (ZONE_EU, 20), (ZONE_A, 30)]


def test_a_refused_request_is_repeated_every_half_minute_since_no_group_retries_it():
    asked, end = play(gce_spec(zones=[ZONE_A], wait_for_capacity="70s"), lambda _: DRY, refused=True)
    assert (asked, end) == ([(ZONE_A, 0), (ZONE_A, 30), (ZONE_A, 60)], 70)


def test_patience_does_not_apply_to_a_permission():
    denied = Fault(code="forbidden", message="", rules_out="everything")
    assert play(gce_spec(wait_for_capacity="1h"), lambda _: denied) == ([(ZONE_A, 0)], 10)


@pytest.mark.parametrize("fault", [DRY, None], ids=["with errors", "silently"])
def test_flex_start_queues_in_each_zone_for_its_share_of_two_hours(fault):
    asked, end = play(gce_spec(provisioning="flex-start"), lambda _: fault)
    assert (asked, end) == ([(ZONE_A, 0), (ZONE_B, 2400), (ZONE_EU, 4800)], 7200)


def test_a_flex_start_vm_that_arrives_late_still_gets_its_time_to_boot():
    compute = gce_spec(provisioning="flex-start", zones=[ZONE_A])
    assert next_step(compute, [attempt()], seeing("running"), NOBODY, 7200 + 800) == KeepWaiting()


def test_min_size_waits_for_the_vms_that_may_still_come_and_then_goes_ahead():
    compute, attempts = gce_spec(size=3, min_size=2), [attempt(size=3)]

    def step(*states, failed, ready=()):
        return next_step(compute, attempts, seeing(*states, fault=DRY, failed=failed), frozenset(ready), 20)

    assert step("pending", "pending", "pending", failed=["vm2"]) == KeepWaiting()
    assert step("running", "running", "pending", failed=["vm2"], ready=["vm0"]) == KeepWaiting()
    assert step("running", "running", "pending", failed=["vm2"], ready=["vm0", "vm1"]) == Ready(["vm0", "vm1"])
    assert isinstance(step("running", "pending", "pending", failed=["vm1", "vm2"]), MoveTo)


def test_without_min_size_one_missing_vm_moves_the_whole_group():
    seen = seeing("running", "pending", fault=DRY, failed=["vm1"])
    assert next_step(gce_spec(size=2), [attempt(size=2)], seen, frozenset({"vm0"}), 20).placement.zone == ZONE_B


def test_a_failed_boot_stops_the_run_unless_enough_others_are_well():
    seen = Observation(True, [Vm("good", "running"), Vm("bad", "running", "no route to host")])
    step = next_step(gce_spec(size=2), [attempt(size=2)], seen, frozenset({"good"}), 20)
    assert isinstance(step, GiveUp)
    assert step.fault.message == "bad: no route to host"
    assert next_step(gce_spec(size=2, min_size=1), [attempt(size=2)], seen, frozenset({"good"}), 20) == Ready(["good"])


def test_a_spot_vm_preempted_during_boot_is_asked_for_again_even_in_the_only_zone():
    compute = gce_spec(provisioning="spot", zones=[ZONE_A])
    step = next_step(compute, [attempt()], seeing("stopped"), NOBODY, 90)
    assert (step.placement.zone, step.fault.code) == (ZONE_A, "PREEMPTED")
    assert isinstance(next_step(compute, [attempt()], seeing("stopped"), NOBODY, 901), GiveUp)


def test_a_group_that_someone_deleted_is_not_brought_back():
    step = next_step(gce_spec(), [attempt()], Observation(False), NOBODY, 5)
    assert isinstance(step, GiveUp)
    assert step.fault.code == "GROUP_VANISHED"


def test_a_create_that_was_cut_short_is_tried_again():
    compute, attempts = gce_spec(zones=[ZONE_A]), [attempt(operation=None)]
    assert next_step(compute, attempts, Observation(False), NOBODY, 5) == KeepWaiting()
    assert next_step(compute, attempts, Observation(False), NOBODY, 31).placement.zone == ZONE_A


faults = st.builds(
    Fault,
    code=st.just("X"),
    message=st.just(""),
    rules_out=st.sampled_from(Scope.__args__),
    shortage=st.booleans(),
    patience=st.sampled_from([0, 60, 1800]),
    zones_with_room=st.lists(st.sampled_from([ZONE_A, ZONE_EU])),
)


@settings(max_examples=20)
@given(st.lists(faults, min_size=6, max_size=6), st.sampled_from([0, 3600]), st.booleans())
def test_every_search_ends_within_its_bounds(answers, wait, refused):
    compute = gce_spec(machine_types=["g2-standard-4", "a2-highgpu-1g"], wait_for_capacity=f"{wait}s")
    asked, end = play(compute, dict(zip(candidates(compute), answers, strict=True)).get, refused)
    assert end <= max(wait, 1800) + 6 * 310
    assert len(asked) <= 6 + max(wait, 1800) / 10
