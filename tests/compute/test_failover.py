"""The search for VMs over time: the real steps on a simulated cloud."""

import pytest

from tests.support.clock import Clock
from tests.support.simulation import DRY, ZONES, SimulatedCloud, plan_simulation
from wattrun.compute.backend import Observation
from wattrun.errors import WattrunError
from wattrun.steps.summary.billing import billed_vms
from wattrun.store.records.groups import Fault

A, B, EU, ASIA = ZONES
NEVER = Fault(code="invalid", message="")


@pytest.fixture
def simulate(tmp_path):
    with Clock(tick=2) as clock:

        def start(capacity=(), shards=16, **compute):
            cloud = SimulatedCloud(clock, plan_simulation(tmp_path, shards, **compute))
            cloud.capacity = dict(zip(ZONES, capacity, strict=False))
            return cloud

        yield start


def attempts_of(cloud):
    return cloud.context().attempts()


def asks(cloud):
    """Each zone that was asked, and when, to the nearest ten seconds."""
    attempts = attempts_of(cloud)
    return [(attempt.group.zone, round(attempt.started - attempts[0].started, -1)) for attempt in attempts]


def refuse(cloud, faults):
    create = cloud.create
    cloud.create = lambda group, boot: faults.get(group.zone) or create(group, boot)


def test_what_a_zone_supplies_is_kept_and_the_next_is_asked_only_for_the_rest(simulate):
    cloud = simulate([3, 0, 5], size=8)
    assert cloud.run() == []
    assert cloud.asked == [(A, 8), (B, 5), (EU, 5)]
    assert [(one.outcome, one.held) for one in attempts_of(cloud)] == [("ready", 3), ("failed", 0), ("ready", 5)]
    assert [vm.zone for vm in billed_vms(cloud.folder)] == [A] * 3 + [EU] * 5
    assert not cloud.live


def test_too_few_in_all_zones_together_fails_at_once_and_says_what_each_gave(simulate):
    cloud = simulate([3, 0, 2], size=8)
    (problem,) = cloud.run()
    assert problem.startswith("No capacity for 8 x g2-standard-4.")
    assert "supplied 3 of 8, ZONE_RESOURCE_POOL_EXHAUSTED" in problem
    assert "set compute.min_size to 5" in problem
    assert asks(cloud) == [(A, 0), (B, 10), (EU, 20)]


def test_with_min_size_the_vms_that_came_do_every_share(simulate):
    cloud = simulate([1, 0, 1], size=4, min_size=2, wait_for_capacity="1h")
    assert cloud.run() == []
    assert cloud.asked == [(A, 4), (B, 3), (EU, 3)]
    assert cloud.folder.finished_shards("only") == set(range(16))


def test_vms_that_arrive_one_by_one_start_at_once_and_the_queue_is_left_when_the_work_is_done(simulate):
    cloud = simulate(size=4, provisioning="flex-start")
    cloud.arrival_seconds = 200
    assert cloud.run() == []
    first, second, *never = cloud.vms
    assert all(vm.shards[0][2] < vm.start + cloud.boot_seconds + 10 for vm in (first, second))
    assert [vm.billed_seconds for vm in never] == [0, 0]


@pytest.mark.parametrize(("lanes", "seconds"), [(1, 40), (4, 10)])
def test_racing_zones_find_the_one_with_room_sooner(simulate, lanes, seconds):
    cloud = simulate([0, 0, 0], zones=ZONES, parallel_zones=lanes)
    started = cloud.clock.now
    assert cloud.run() == []
    assert cloud.vms[-1].start - started == pytest.approx(seconds, rel=0.25)


def test_the_surplus_of_a_race_is_given_back_before_it_boots(simulate):
    cloud = simulate([1, 9, 9], size=3, parallel_zones=3)
    assert cloud.run() == []
    assert [vm.group.zone for vm in cloud.vms if vm.heartbeat] == [A, B, B]
    assert len(billed_vms(cloud.folder)) == 7


def test_a_quota_error_that_a_rival_may_have_caused_does_not_end_the_race(simulate):
    cloud = simulate([0], zones=[A, EU], parallel_zones=2)
    quota, observe = DRY.but(quota="GPUS_ALL_REGIONS", rules_out="everything"), cloud.observe

    def with_quota_held_by_the_first(group, ready=()):
        seen = observe(group)
        return Observation(True, seen.vms, quota) if group.zone == EU and not cloud.running else seen

    cloud.observe = with_quota_held_by_the_first
    assert cloud.run() == []
    assert cloud.asked == [(A, 1), (EU, 1)]


def test_a_type_that_falls_short_is_given_up_whole_for_the_next(simulate):
    cloud = simulate(size=2, zones=[A], machine_types=["g2-standard-4", "g2-standard-8"])
    cloud.capacity = {(A, "g2-standard-4"): 1}
    assert cloud.run() == []
    assert [vm.group.machine_type for vm in cloud.vms if vm.shards] == ["g2-standard-8"] * 2


def test_a_resume_keeps_to_the_type_that_its_finished_shards_ran_on(simulate):
    cloud = simulate(zones=[A], machine_types=["g2-standard-4", "g2-standard-8"], max_run_time="2m")
    assert "max_run_time" in cloud.run()[0]
    cloud.capacity = {(A, "g2-standard-4"): 0}
    assert "Work began on g2-standard-4" in cloud.run()[0]


@pytest.mark.parametrize(("prefer", "zone"), [("listed", ASIA), ("cheapest", A), ("greenest", EU)])
def test_prefer_decides_which_zone_is_asked_first(simulate, prefer, zone):
    cloud = simulate(shards=1, zones=[ASIA, EU, A], prefer=prefer)
    cloud.run()
    assert cloud.asked == [(zone, 1)]


def test_a_patient_run_takes_turns_in_the_dry_zones_and_never_returns_to_a_hopeless_one(simulate):
    cloud = simulate([0, 0, 0], wait_for_capacity="15m")
    refuse(cloud, {B: NEVER})
    assert cloud.run()
    assert asks(cloud) == [(A, 0), (B, 10), (EU, 10), (A, 310), (EU, 610)]


def test_a_refused_request_is_repeated_every_half_minute_since_no_group_retries_it(simulate):
    cloud = simulate(zones=[A], wait_for_capacity="70s")
    refuse(cloud, {A: DRY})
    assert cloud.run()
    assert asks(cloud) == [(A, 0), (A, 30), (A, 60)]


def test_patient_racers_stay_where_they_are(simulate):
    cloud = simulate([0, 0, 0], wait_for_capacity="4m", parallel_zones=3)
    assert cloud.run()
    assert asks(cloud) == [(A, 0), (B, 0), (EU, 0)]


def test_patience_does_not_apply_to_a_permission(simulate):
    cloud = simulate(wait_for_capacity="1h")
    refuse(cloud, {A: Fault(code="forbidden", message="No.", rules_out="everything")})
    assert cloud.run()[0].startswith("Could not start 1 x g2-standard-4: No.")
    assert asks(cloud) == [(A, 0)]


@pytest.mark.parametrize("stockout_seconds", [10, 1e9], ids=["with errors", "silently"])
def test_flex_start_queues_in_each_zone_for_its_share_of_two_hours(simulate, stockout_seconds):
    cloud = simulate([0, 0, 0], provisioning="flex-start")
    cloud.clock.tick, cloud.stockout_seconds = 20, stockout_seconds
    assert cloud.run()
    assert asks(cloud) == [(A, 0), (B, 2400), (EU, 4800)]


def test_flex_start_told_not_to_wait_does_not(simulate):
    cloud = simulate([0], zones=[A], provisioning="flex-start", wait_for_capacity="0s")
    assert cloud.run()
    assert attempts_of(cloud)[0].ended - attempts_of(cloud)[0].started < 20


def test_a_flex_start_vm_that_ends_on_time_is_not_replaced(simulate):
    cloud = simulate(provisioning="flex-start", max_run_time="2m")
    assert "max_run_time" in cloud.run()[0]
    assert len(cloud.vms) == 1


def test_one_failed_boot_is_replaced_in_the_same_zone(simulate):
    cloud = simulate(size=3)
    cloud.boot_failures = ["no route to host"]
    assert cloud.run() == []
    assert cloud.asked == [(A, 3), (A, 1)]


def test_a_boot_that_keeps_failing_ends_the_run_with_its_cause(simulate):
    cloud = simulate()
    cloud.boot_failures = ["no route to host"] * 9
    assert "no route to host" in cloud.run()[0]
    assert cloud.asked == [(A, 1), (A, 1)]


def test_a_model_that_cannot_load_is_not_given_a_second_vm(simulate):
    cloud = simulate()
    cloud.broken_trials = {"only"}
    assert "only cannot be loaded" in cloud.run()[0]
    assert cloud.asked == [(A, 1)]


def test_a_zone_whose_vm_never_boots_is_left_at_boot_timeout(simulate):
    cloud = simulate(boot_timeout="1m")
    driver = cloud.start_run()
    cloud.clock.run_until(lambda: cloud.running)[0].process.frozen = True
    cloud.clock.run_until(lambda: driver.dead)
    assert (driver.result, asks(cloud), attempts_of(cloud)[0].fault.code) == ([], [(A, 0), (B, 60)], "BOOT_TIMEOUT")


def test_a_spot_vm_preempted_during_boot_is_asked_for_again_even_in_the_only_zone(simulate):
    cloud = simulate(provisioning="spot", zones=[A])
    driver = cloud.start_run()
    cloud.clock.run_until(lambda: cloud.running)[0].stop()
    cloud.clock.run_until(lambda: driver.dead)
    assert (driver.result, cloud.asked) == ([], [(A, 1), (A, 1)])


def test_a_group_that_someone_deleted_is_not_brought_back(simulate):
    cloud = simulate()
    cloud.delete_seconds, driver = 0, cloud.start_run()
    cloud.delete(cloud.clock.run_until(lambda: cloud.running)[0].group)
    cloud.clock.run_until(lambda: driver.dead)
    assert "was deleted before it was ready" in driver.result[0]
    assert cloud.asked == [(A, 1)]


def test_a_create_that_was_cut_short_is_tried_again_and_a_refused_deletion_too(simulate):
    cloud = simulate([0])
    cloud.boot_seconds = 200
    cloud.mishaps = [(False, WattrunError("Lost.")), (True, None), (False, WattrunError("Not ready."))]
    driver = cloud.start_run()
    cloud.clock.run_until(lambda: any(vm.heartbeat for vm in cloud.vms))
    assert [group.zone for group in cloud.live.values()] == [B]
    cloud.clock.run_until(lambda: driver.dead)
    assert driver.result == []
