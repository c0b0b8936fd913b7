"""A cloud in memory, on a simulated clock. Its VMs run the worker's real logic around a model that only takes time."""

import datetime as dt
import itertools
import math
import time
from collections import Counter
from dataclasses import dataclass, field

from wattrun.compute.backend import Observation, Vm, WorkerBoot
from wattrun.errors import FatalError, WattrunError
from wattrun.spec.experiment import Experiment
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.steps.driver import see_through
from wattrun.steps.planning.shares import deal_shares
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.groups import Fault, Group
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.results import ShardResult
from wattrun.store.records.shards import Part, Receipt, Shard
from wattrun.worker.heartbeat import Heartbeat
from wattrun.worker.orders import follow_orders

ZONES = ["us-central1-a", "us-central1-b", "europe-west4-a", "asia-east1-a"]
ROWS = 100
DRY = Fault(code="ZONE_RESOURCE_POOL_EXHAUSTED", message="None left.", shortage=True)


def plan_simulation(home, shards, trials=("only",), data=None, **compute):
    """Plan, or plan again, a run whose shards have ROWS rows each. Returns its request."""
    experiment = Experiment(
        name="x",
        model={"uri": "m"},
        data={"uri": "d"} | (data or {}),
        compute={"backend": "gce", "project": "p", "zones": ZONES[:3]} | compute,
        store="gs://unused",
    )
    folder, size = RunFolder(Location(str(home))), experiment.compute.size
    part = Part(source=Source(uri="", name="rows", size=0, version=""), start=0, stop=ROWS)
    slot_rows = deal_shares(folder, [Shard(index=index, parts=[part]) for index in range(shards)], size)
    alike = {"params": {}, "model": experiment.model, "inference": experiment.inference, "model_hash": ""}
    passes = [Trial(name=name, key=name, model_files=[], **alike) for name in trials]
    when = {"run_id": "r", "date": dt.date.min, "planned_at": time.time()}
    folder.plan.write(Plan(experiment=experiment, trials=passes, shards=shards, slot_rows=slot_rows, **when))
    boot = WorkerBoot(run_uri=str(home), code_uri="", code_hash="")
    names = {"owner": "wattrun-x", "prefix": "wattrun-x-1", "experiment": "x"}
    return GroupRequest(compute=experiment.compute, size=size, boot=boot, **names)


@dataclass
class SimulatedVm:
    name: str
    group: Group
    asked: float
    state: str = "pending"
    refused: bool = False
    boot_failure: str | None = None
    start: float = math.inf
    end: float = math.inf
    speed: float = 1
    heartbeat: Heartbeat | None = None
    process: object = None
    shards: list = field(default_factory=list)
    """The trial, index, start and end of each shard that it finished."""

    def stop(self, delay=0):
        self.state, self.end = "stopped", min(self.end, time.time() + delay)
        if self.process is not None:
            self.process.killed = True

    @property
    def billed_seconds(self):
        return max(min(self.end, time.time()) - self.start, 60) if self.start < math.inf else 0


class SimulatedRunner:
    """Stands in for ShardRunner."""

    def __init__(self, cloud, vm):
        self._cloud, self._vm = cloud, vm
        self.vm, self.folder, self.plan, self.recorder = vm.name, cloud.folder, cloud.folder.plan.read(Plan), self

    def load(self, trial):
        if trial.name in self._cloud.broken_trials:
            raise FatalError(f"{trial.name} cannot be loaded.")

    def infer(self, trial, shard, on_rows, upcoming=None):
        cloud, started = self._cloud, time.time()
        for weight in cloud.batch_weights or [1] * cloud.batches:
            hangs = shard.index in cloud.hanging_shards
            cloud.clock.sleep(math.inf if hangs else weight * cloud.shard_seconds / cloud.batches / self._vm.speed)
            on_rows(shard.rows // cloud.batches)
        self.folder.output(trial.key, shard.index).write_bytes(b"")
        if rejected := cloud.rejects_each:
            self.folder.shard_rejects(trial.key, shard.index).write_bytes(b"")
        rows = {"rows": shard.rows - rejected, "rejected_rows": rejected, "first_rejection": f"in {shard.index}"}
        result = ShardResult(provider="simulated", precision="fp32", **rows)
        done = Receipt(
            trial=trial.key, shard=shard.index, vm=self.vm, started=started, ended=time.time(), result=result
        )
        self.folder.shard_receipt(trial.key, shard.index).write_once(done)
        self._vm.shards.append((trial.key, shard.index, started, time.time()))

    def drain(self):
        pass

    close = flush = drain


class SimulatedCloud:
    """Follows the Backend protocol. Like Google, it ends VMs a little late and bills a minute at least."""

    stockout_seconds, boot_seconds, shard_seconds, delete_seconds, batches = 10, 30, 20, 40, 4
    arrival_seconds, batch_weights = 0, None
    rejects_each = 0

    def __init__(self, clock, request):
        self.clock, self.request, self.folder = clock, request, RunFolder(Location(request.boot.run_uri))
        self.capacity = {}
        """By zone, or by zone and machine type. Absent: plenty."""
        self.speeds, self.boot_failures = [], []
        """For the next VMs to start."""
        self.mishaps = []
        """For the next calls that change something: whether the change is made, and the error."""
        self.hanging_shards, self.broken_trials = set(), set()
        self.live, self.members, self.vms, self.asked, self.calls = {}, {}, [], [], Counter()
        self._gone_at, self._numbers = {}, itertools.count()
        clock.start(self._keep_time)

    def context(self):
        run = RunContext(self.request, None)
        run.backend = self
        return run

    def start_run(self, stop=None):
        return self.clock.start(see_through, self.context(), lambda *_: None, stop)

    def run(self):
        """Returns the run's problems."""
        driver = self.start_run()
        self.clock.run_until(lambda: driver.dead)
        return driver.result

    @property
    def running(self):
        return [vm for vm in self.vms if vm.state == "running"]

    def create(self, group, boot):
        def effect():
            assert self.context().ledger().attempt(group.name), "made before it was noted"
            if group.name not in self.live:
                self.live[group.name], self.members[group.name] = group, {}
                self.asked.append((group.zone, group.size))
                for _ in range(group.size):
                    self._add(group, f"{group.name}-{next(self._numbers):03d}")

        self._change("create", effect)
        return group.but(operation="insert")

    def observe(self, group, ready=frozenset()):
        self.calls["observe"] += 1
        members = self.members.get(group.name, {}).values()
        refused = [vm.name for vm in members if vm.refused and vm.state == "pending"]
        vms = [Vm(vm.name, vm.state, vm.boot_failure) for vm in members]
        return Observation(group.name in self.live, vms, DRY.but(vms=refused) if refused else None)

    def replace(self, group, boot, lost, successor):
        def effect():
            if group.name not in self.live or group.name in self._gone_at:
                raise WattrunError("The group is gone.")
            self._remove(group, [lost])
            if successor not in self.members[group.name]:
                self._add(group, successor)

        self._change("replace", effect)

    def release(self, group, vms):
        self._change("release", lambda: self._remove(group, vms))

    def delete(self, group):
        def effect():
            if group.name in self.live:
                self._remove(group, list(self.members[group.name]))
                if time.time() >= self._gone_at.setdefault(group.name, time.time() + self.delete_seconds):
                    del self.live[group.name], self._gone_at[group.name]

        self._change("delete", effect)
        return group.name not in self.live

    def groups(self, prefix="wattrun-"):
        self.calls["groups"] += 1
        return [group for group in self.live.values() if group.name.startswith(prefix)]

    def _change(self, call, effect):
        self.calls[call] += 1
        takes_effect, error = self.mishaps.pop(0) if self.mishaps else (True, None)
        if takes_effect:
            effect()
        if error:
            raise error

    def _add(self, group, name):
        asked = time.time() + self.arrival_seconds * len(self.members[group.name])
        self.vms.append(vm := SimulatedVm(name, group, asked))
        self.members[group.name][name] = vm

    def _remove(self, group, names):
        for name in names:
            if vm := self.members.get(group.name, {}).pop(name, None):
                vm.stop(self.delete_seconds)

    def _keep_time(self):
        while True:
            for vm in self.vms:
                self._advance(vm, time.time())
            time.sleep(0)

    def _advance(self, vm, now):
        group = vm.group
        if vm.state == "pending" and vm.asked + self.stockout_seconds <= now < group.deadline:
            room = self.capacity.get((group.zone, group.machine_type), self.capacity.get(group.zone, math.inf))
            vm.refused = sum(other.group.zone == group.zone for other in self.running) >= room
            if not vm.refused:
                vm.state, vm.start, vm.speed = "running", now, self.speeds.pop(0) if self.speeds else 1
                vm.process = self.clock.start(self._boot, vm, self.boot_failures.pop(0) if self.boot_failures else None)
        elif vm.state == "running" and now >= group.deadline + 30:
            vm.stop()
        elif vm.state == "running" and vm.heartbeat and not vm.process.frozen:
            vm.heartbeat.publish()

    def _boot(self, vm, failure):
        self.clock.sleep(self.boot_seconds)
        if failure:
            vm.boot_failure = failure
            return
        vm.heartbeat = Heartbeat(self.folder.status(vm.name), vm.name, vm.start, None, lambda _: None)
        try:
            follow_orders(SimulatedRunner(self, vm), vm.heartbeat)
            vm.heartbeat.update(state="stopped")
        except FatalError as error:
            vm.heartbeat.update(state="failed", error=str(error), fatal=True)
        vm.heartbeat.publish()
        vm.stop()
