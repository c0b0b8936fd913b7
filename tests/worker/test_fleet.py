"""Several VMs at work: the real steps and worker logic on a simulated cloud."""

import pytest

from tests.support.clock import Clock
from tests.support.simulation import ZONES, SimulatedCloud, plan_simulation
from wattrun.errors import InputError
from wattrun.steps.planning.shares import read_receipts, trial_failures
from wattrun.steps.summary.billing import billed_vms
from wattrun.steps.workers.budget import check_budget
from wattrun.store.records.plan import Plan

L4_USD_PER_HOUR = 0.7068


@pytest.fixture
def simulate(tmp_path):
    with Clock(tick=1) as clock:
        yield lambda shards, **settings: SimulatedCloud(clock, plan_simulation(tmp_path, shards, **settings))


def shards_done(cloud):
    return sorted(shard[:2] for vm in cloud.vms for shard in vm.shards)


def receipts_of(cloud):
    return read_receipts(cloud.folder, cloud.folder.plan.read(Plan))


def work_seconds(cloud):
    receipts = receipts_of(cloud)["only"]
    return max(one.ended for one in receipts) - min(one.started for one in receipts)


def spent(cloud):
    return sum(vm.billed_seconds for vm in cloud.vms) * L4_USD_PER_HOUR / 3600


@pytest.mark.parametrize("shards_each", [4, 8, 16])
def test_one_worker_of_four_at_a_quarter_of_the_speed_costs_at_most_a_fifth_more_than_the_ideal(simulate, shards_each):
    cloud = simulate(4 * shards_each, size=4)
    cloud.speeds, cloud.batches, cloud.shard_seconds = [0.25], 10, 8
    assert cloud.run() == []
    ideal = 4 * shards_each * cloud.shard_seconds / 3.25
    print(f"{work_seconds(cloud) / ideal:.2f} times the ideal")
    assert ideal <= work_seconds(cloud) <= 1.2 * ideal
    assert (
        max(vm.end for vm in cloud.vms) - cloud.delete_seconds < max(r.ended for r in receipts_of(cloud)["only"]) + 10
    )


def test_workers_of_one_speed_do_no_shard_twice(simulate):
    cloud = simulate(18, size=4)
    assert cloud.run() == []
    assert shards_done(cloud) == [("only", index) for index in range(18)]


def test_a_shard_whose_first_batch_is_its_slowest_is_not_done_twice(simulate):
    cloud = simulate(4, size=2)
    cloud.speeds, cloud.batches, cloud.batch_weights = [0.7], 8, [2.4] + [0.8] * 7
    assert cloud.run() == []
    assert not cloud.folder.claims(1, 0).names()


def test_in_a_sweep_each_vm_runs_the_same_shards_in_every_trial_however_slow(simulate):
    cloud = simulate(4, size=2, trials=["a", "b"])
    cloud.speeds, cloud.shard_seconds = [0.25], 4
    assert cloud.run() == []
    assert [one.vm for one in receipts_of(cloud)["a"]] == [one.vm for one in receipts_of(cloud)["b"]]


def test_a_resume_on_another_size_redoes_no_finished_shard_and_counts_both_tries(simulate, tmp_path):
    cloud = simulate(12, size=2, max_run_time="90s")
    assert "max_run_time" in cloud.run()[0]
    assert 0 < len(shards_done(cloud)) < 12
    cloud.request = plan_simulation(tmp_path, 12, size=3)
    assert cloud.run() == []
    assert shards_done(cloud) == [("only", index) for index in range(12)]
    assert len(bills := billed_vms(cloud.folder)) == 5
    cloud.clock.sleep(500)
    assert billed_vms(cloud.folder) == bills


def test_a_resume_gets_vms_only_for_shares_with_work_left_and_redoes_a_lost_output(simulate, tmp_path):
    cloud = simulate(4, size=4)
    assert cloud.run() == cloud.run() == []
    (tmp_path / "trials/only/output/part-000002.parquet").unlink()
    cloud.request = plan_simulation(tmp_path, 4, size=4)
    assert cloud.run() == []
    assert [size for _, size in cloud.asked] == [4, 1]
    assert [index for _, index in shards_done(cloud)] == [0, 1, 2, 2, 3]


def test_a_hung_model_ends_the_run_red_naming_its_shard_within_the_limit_for_each_try(simulate):
    cloud = simulate(3, stall_timeout="1m")
    cloud.hanging_shards = {1}
    (problem,) = cloud.run()
    assert "hung on shard 1 of only" in problem
    assert len(cloud.vms) == 4
    assert all(60 < vm.end - cloud.delete_seconds - (vm.heartbeat.status.due - 60) < 90 for vm in cloud.vms)


def test_a_trial_that_fails_is_recorded_and_the_others_finish(simulate):
    cloud = simulate(2, size=2, trials=["a", "b", "c"])
    cloud.broken_trials = {"a"}
    assert cloud.run() == []
    assert trial_failures(cloud.folder) == {"a": "a cannot be loaded."}
    assert {key: len(receipts) for key, receipts in receipts_of(cloud).items()} == {"a": 0, "b": 2, "c": 2}


def test_rejected_rows_count_over_all_shards_and_vms_and_stop_the_run_early(simulate):
    cloud = simulate(40, size=4, data={"max_rejected_rows": 5})
    cloud.rejects_each = 1
    (problem,) = cloud.run()
    assert "could not be used, and data.max_rejected_rows is 5. The first: in 0" in problem
    assert 6 <= len(shards_done(cloud)) <= 8


def test_the_cap_ends_the_run_holds_over_a_resume_and_can_be_raised(simulate, tmp_path):
    cloud = simulate(100, size=2, max_cost_usd=0.3)
    cloud.clock.tick = 4
    assert cloud.run() == ["The run reached compute.max_cost_usd ($0.3). Raise it, and resume the run."]
    assert "max_cost_usd" in cloud.run()[0]
    assert 0.2 < spent(cloud) <= 0.3
    assert len(cloud.vms) == 2
    cloud.request = plan_simulation(tmp_path, 100, size=2, max_cost_usd=1)
    assert cloud.run() == []
    assert len(shards_done(cloud)) == 100


def test_the_cap_holds_when_nothing_of_ours_is_left_running(simulate):
    cloud = simulate(8, size=3, max_cost_usd=1, zones=ZONES[:2], parallel_zones=2)
    cloud.clock.tick, cloud.boot_seconds, driver = 5, 1e9, cloud.start_run()
    cloud.clock.run_until(lambda: len(cloud.live) == 2)
    driver.killed = True
    cloud.clock.sleep(3 * 3600)
    assert 0.7 < spent(cloud) <= 1


@pytest.mark.parametrize(
    ("compute", "words"),
    [
        ({"machine_types": ["m3-ultramem-32"], "max_cost_usd": 5}, "needs a price for every place.*m3-ultramem-32"),
        ({"backend": "local", "max_cost_usd": 5}, "needs a price.*energy.usd_per_hour"),
        ({"zones": ZONES[:1], "size": 8, "max_cost_usd": 0.1}, "Raise it to 0.48"),
    ],
)
def test_a_cap_that_cannot_be_kept_is_refused(simulate, compute, words):
    with pytest.raises(InputError, match=words):
        check_budget(simulate(8, **compute).context().plan.experiment)
