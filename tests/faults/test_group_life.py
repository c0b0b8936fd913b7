"""A group's whole life under random faults: the real steps and store, with a simulated cloud and clock."""

import datetime as dt
import shutil
import tempfile
from collections import Counter
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.support.simulation import SimulatedCloud
from wattrun.compute import reaper
from wattrun.compute.backend import WorkerBoot
from wattrun.errors import FatalError, WattrunError
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.steps import RETRIES
from wattrun.steps.context import GroupRequest
from wattrun.steps.summary.audit import audit_rows
from wattrun.steps.workers.orders import Slot
from wattrun.steps.workers.search import GroupSearch
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.matching import Source
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.shards import Part, Receipt, Shard, Share

ZONES = ["us-east1-b", "us-east1-c", "us-west1-a"]
SHARDS_EACH, ROWS = 3, 10


class TaskKilledError(Exception):
    """Nothing in wattrun handles this, so it ends a step wherever it strikes."""


class GroupLife(RuleBasedStateMachine):
    endings = Counter()

    def __init__(self):
        super().__init__()
        self.now, self.home = 1_800_000_000.0, tempfile.mkdtemp()
        self.clock = mock.patch("time.time", self.time)
        self.clock.start()
        self.cloud = None

    def time(self):
        return self.now

    @initialize(size=st.integers(1, 3), all_or_none=st.booleans())
    def plan(self, size, all_or_none):
        compute = ComputeSpec(backend="gce", project="p", zones=ZONES, size=size, min_size=None if all_or_none else 1)
        boot = WorkerBoot(run_uri=self.home, code_uri="", code_hash="")
        request = GroupRequest(
            owner="wattrun-x", prefix="wattrun-x-1", experiment="x", compute=compute, size=size, boot=boot
        )
        self.cloud = SimulatedCloud(request)
        self.run, self.size = self.cloud.run, size
        part = Part(source=Source(uri="", name="", size=0, version=""), start=0, stop=ROWS)
        for slot in range(size):
            shards = [Shard(index=index, parts=[part]) for index in range(slot, size * SHARDS_EACH, size)]
            self.run.folder.share(slot).write(Share(shards=shards))
        self.clear()

    @rule()
    def clear(self):
        self.dag, self.failed = self.tasks(), False

    @rule(turns=st.integers(1, 4))
    def carry_on(self, turns):
        for _ in range(turns):
            next(self.dag, None)
            self.pass_time(2)

    @rule(seconds=st.sampled_from([1, 100, 1000, 8000]))
    def pass_time(self, seconds):
        self.now += seconds
        self.cloud.boot_all(self.now)
        for vm in self.cloud.vms:
            if vm.state == "running" and not vm.frozen:
                vm.work(self.now, most=1)

    @rule(zone=st.sampled_from(ZONES))
    def drain_or_refill(self, zone):
        self.cloud.dry_zones ^= {zone}

    @rule(which=st.integers(0, 5), fate=st.sampled_from(["preempted", "frozen", "woken"]))
    def strike_a_vm(self, which, fate):
        if running := [vm for vm in self.cloud.vms if vm.state == "running"]:
            vm = running[which % len(running)]
            vm.state, vm.frozen = "stopped" if fate == "preempted" else "running", fate == "frozen"

    @rule(takes_effect=st.booleans(), error=st.sampled_from([WattrunError, TaskKilledError]), times=st.integers(1, 5))
    def spoil_the_next_calls(self, takes_effect, error, times):
        self.cloud.mishaps += [(takes_effect, error("It broke."))] * times

    def teardown(self):
        try:
            if self.cloud:
                self.check_the_ending()
        finally:
            self.clock.stop()
            shutil.rmtree(self.home)

    def check_the_ending(self):
        for turn, _ in enumerate(self.dag):
            assert turn < 500, "the run never ends"
            self.pass_time(30)
        if self.deleted:
            assert not self.cloud.live
        self.now += 3 * 3600
        self.cloud.mishaps.clear()
        reaper.reap(self.cloud, reaper.overdue(self.cloud))
        assert not self.cloud.live

        folder = self.run.folder
        receipts = [receipt for slot in range(self.size) for receipt in folder.receipts(slot).read_all(Receipt)]
        whole = sorted(receipt.shard for receipt in receipts) == list(range(self.size * SHARDS_EACH))
        assert (audit_rows(self.frozen_plan(), {"trial-1": receipts}, folder) is None) == whole
        assert whole or self.failed
        self.endings["red" if self.failed else "green"] += 1

    def frozen_plan(self):
        return Plan.model_construct(
            experiment=Experiment(name="x", model={"uri": "m"}, data={"uri": "d"}),
            date=dt.date.min,
            trials=[Trial.model_construct(key="trial-1")],
            shards=self.size * SHARDS_EACH,
            slot_rows=[SHARDS_EACH * ROWS] * self.size,
        )

    # The DAG, as generators that yield wherever a real task would defer or wait for its retry.

    def tasks(self):
        self.deleted = False
        search = yield from self.task(self.create)
        if search and (yield from self.task(self.wait, list(search.attempts))):
            slots = [self.task(self.infer, number) for number in range(self.size)]
            while slots := [slot for slot in slots if next(slot, "over") != "over"]:
                yield
        self.deleted = yield from self.task(self.delete)

    def task(self, step, *args):
        for _ in range(1 + RETRIES):
            try:
                return (yield from step(*args))
            except FatalError:
                break
            except WattrunError, TaskKilledError:
                yield
        self.failed = True
        return None

    def create(self):
        yield
        return GroupSearch.start(self.run)

    def wait(self, attempts):
        while (search := GroupSearch.resume(self.run, attempts)).act(search.look()) is None:
            yield
        return True

    def infer(self, number):
        order = Slot(self.run, number).assign()
        while not (progress := Slot(self.run, number).look(order)).is_over:
            yield
        Slot(self.run, number).conclude(order, progress)

    def delete(self):
        yield
        return not delete_groups(self.run)


@pytest.mark.parametrize("sequences", [100, pytest.param(1500, marks=pytest.mark.opt_in)])
def test_no_fault_sequence_leaves_a_group_or_a_green_run_with_rows_missing(sequences):
    GroupLife.endings.clear()
    budget = settings(max_examples=sequences, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(GroupLife, settings=budget)
    print(dict(GroupLife.endings))
    assert GroupLife.endings.total() >= sequences
    assert min(GroupLife.endings["green"], GroupLife.endings["red"]) > sequences / 20
