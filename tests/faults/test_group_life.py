"""A run's whole life under seeded faults: the real driver, steps, worker logic and store, with a simulated cloud."""

import random
import shutil
import threading
from collections import Counter

import pytest

from tests.support.clock import Clock
from tests.support.simulation import ZONES, SimulatedCloud, plan_simulation
from wattrun.compute import reaper
from wattrun.energy.footprint import list_price
from wattrun.errors import WattrunError
from wattrun.steps.planning.shares import read_receipts
from wattrun.store.records.plan import Plan

SHARDS = 9


class TaskKilledError(Exception):
    """No step handles this, so it ends one wherever it strikes."""


class Life:
    def __init__(self, seed, clock, home):
        self.dice, self.clock, self.home = random.Random(seed), clock, home
        pick = self.dice.choice
        self.settings = {
            "trials": pick([["only"], ["only"], ["a", "b"]]),
            "zones": ZONES,
            "min_size": pick([None, 1]),
            "parallel_zones": pick([1, 1, 2, 4]),
            "provisioning": pick(["standard", "standard", "spot"]),
            "wait_for_capacity": pick([None, None, "2m"]),
            "boot_timeout": "2m",
            "stall_timeout": "1m",
            "max_run_time": "15m",
            "max_cost_usd": pick([None, 0.3, 0.5, 1, 3]),
        }
        self.cloud = SimulatedCloud(clock, self.plan())
        self.cloud.capacity = {zone: pick([0, 1, 1, 2, 9]) for zone in ZONES}
        self.cloud.shard_seconds = pick([8, 20, 60])
        self.start()

    def plan(self):
        return plan_simulation(self.home, SHARDS, size=self.dice.randint(1, 4), **self.settings)

    def start(self):
        self.stop = threading.Event()
        self.driver = self.cloud.start_run(self.stop)

    def refill_or_drain(self):
        self.cloud.capacity[self.dice.choice(ZONES)] = self.dice.choice([0, 1, 9])

    def preempt(self):
        for vm in self.dice.sample(self.cloud.running, min(len(self.cloud.running), self.dice.randint(1, 2))):
            vm.stop()

    def freeze_or_wake(self):
        if self.cloud.running:
            self.dice.choice(self.cloud.running).process.frozen ^= True

    def slow_the_next_vm(self):
        self.cloud.speeds.append(0.25)

    def fail_the_next_boot(self):
        self.cloud.boot_failures.append("no route to host")

    def spoil_the_next_calls(self):
        error = self.dice.choice([WattrunError, TaskKilledError])("It broke.")
        self.cloud.mishaps += [(self.dice.random() < 0.5, error)] * self.dice.randint(1, 4)

    def pause_or_unpause(self):
        self.driver.frozen ^= True

    def clear(self):
        """The driver dies without its teardown, if it has not ended, and the run is tried again."""
        self.driver.killed = True
        if not self.cloud.running:
            self.cloud.request = self.plan()
        self.start()

    def interrupt(self):
        self.stop.set()

    def play(self):
        common = [self.refill_or_drain, self.preempt, self.freeze_or_wake, self.spoil_the_next_calls, self.clear]
        rare = [self.slow_the_next_vm, self.fail_the_next_boot, self.pause_or_unpause, self.interrupt]
        for fault in self.dice.choices(2 * common + rare, k=self.dice.randint(1, 8)):
            self.clock.sleep(self.dice.choice([0, 5, 15, 40, 100]))
            fault()
        self.driver.frozen, self.driver.killed = False, self.dice.random() < 0.15
        self.clock.run_until(lambda: not self.driver.alive)

    def check(self):
        cloud, problems = self.cloud, ["Killed."] if self.driver.killed else self.driver.result
        if not any(words in problem for problem in problems for words in ("Killed", "still be billing", "It broke")):
            assert not cloud.live
        self.clock.tick = 20
        self.clock.run_until(lambda: all(group.deadline + 60 < self.clock.now for group in cloud.live.values()))
        assert not cloud.running
        cloud.mishaps.clear()
        reaper.reap(cloud, reaper.overdue(cloud))
        assert not cloud.live

        receipts = read_receipts(cloud.folder, cloud.folder.plan.read(Plan))
        assert problems or all([one.shard for one in done] == list(range(SHARDS)) for done in receipts.values())
        compute = cloud.request.compute
        prices = [list_price(compute, vm.group.zone, vm.group.machine_type).value for vm in cloud.vms]
        spent = sum(price * vm.billed_seconds / 3600 for price, vm in zip(prices, cloud.vms, strict=True))
        assert spent <= (compute.max_cost_usd or spent)
        return {
            "red" if problems else "green": 1,
            "worked in several groups": len({vm.group.name for vm in cloud.vms if vm.shards}) > 1,
            "stopped by the cap": any("max_cost_usd" in problem for problem in problems),
        }


@pytest.mark.parametrize(
    "seeds",
    [range(50), *(pytest.param(range(first, first + 250), marks=pytest.mark.opt_in) for first in range(0, 1500, 250))],
    ids=lambda seeds: f"{seeds.start} to {seeds.stop}",
)
def test_no_fault_sequence_leaves_a_group_loses_a_row_or_passes_the_cap(seeds, tmp_path):
    endings = Counter()
    for seed in seeds:
        with Clock(tick=4) as clock:
            try:
                life = Life(seed, clock, tmp_path / "run")
                life.play()
                endings.update(life.check())
            except AssertionError as error:
                error.add_note(f"Seed {seed}")
                raise
        shutil.rmtree(tmp_path / "run")
    print(dict(endings))
    assert len(endings) == 4
    assert min(endings.values()) > len(seeds) / 20
