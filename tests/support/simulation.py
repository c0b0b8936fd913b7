"""A cloud in memory whose workers keep the store protocol but run no model, on a clock that the caller moves."""

from collections import Counter
from dataclasses import dataclass, field

from wattrun.compute.backend import Observation, Vm
from wattrun.errors import WattrunError
from wattrun.steps.context import RunContext
from wattrun.store.records.groups import Fault
from wattrun.store.records.results import ShardResult
from wattrun.store.records.samples import Device, Segment, Series, Window, segment_name
from wattrun.store.records.shards import Receipt, Share
from wattrun.store.records.workers import Order, WorkerStatus

WATTS = 100


@dataclass
class SimulatedVm:
    name: str
    folder: object
    state: str = "pending"
    frozen: bool = False
    booted: float = 0
    finished: list = field(default_factory=list)
    windows: list = field(default_factory=list)

    def boot(self, now):
        self.state, self.booted = "running", now
        self.beat(now)

    def beat(self, now):
        times = {"at": now, "booted": self.booted, "started": self.booted}
        self.folder.status(self.name).write(WorkerStatus(vm=self.name, state="ready", finished=self.finished, **times))

    def work(self, now, most=None):
        """Do up to `most` shards of the oldest unfinished order, in the time since the last one ended."""
        orders = [order for order in self.folder.orders(self.name).read_all(Order) if order.key not in self.finished]
        for order in orders[:1]:
            done = set(self.folder.receipts(order.slot).names())
            shards = self.folder.share(order.slot).read(Share).shards
            left = [
                shard for shard in shards if self.folder.receipt(order.slot, "trial-1", shard.index).name not in done
            ]
            for shard in left[:most]:
                start = self.windows[-1].end if self.windows else self.booted
                self._run(order.slot, shard, start, min(start + 1, now))
            if left == left[:most]:
                self.finished = [*self.finished, order.key]
        self.beat(now)

    def write_samples(self, now):
        times = [self.booted + second for second in range(int(now - self.booted) + 1)]
        blank, device = [None] * (len(times) - 1), Device(id=self.name, kind="gpu", source="Simulated.", measured=True)
        unread = {"polled_joules": blank, "memory_bytes": blank, "sm_percent": blank}
        series = Series(device=device, times=times, joules=[WATTS] * len(blank), **unread)
        segment = Segment(vm=self.name, start=self.booted, end=now, series=[series], windows=self.windows)
        (self.folder.samples(self.name) / segment_name(self.booted, 0, 0)).write(segment)

    def _run(self, slot, shard, start, end):
        self.folder.output("trial-1", shard.index).write_bytes(b"")
        result = ShardResult(rows=shard.rows, provider="simulated", precision="fp32")
        receipt = Receipt(trial="trial-1", shard=shard.index, vm=self.name, started=start, ended=end, result=result)
        self.folder.receipt(slot, "trial-1", shard.index).write_once(receipt)
        self.windows.append(Window(phase="inference", trial="trial-1", shard=shard.index, start=start, end=end))


class SimulatedCloud:
    """Follows the Backend protocol. `mishaps` holds what befalls the next calls that change something."""

    def __init__(self, request):
        self.run = RunContext(request, None)
        self.run.backend = self
        self.live, self.members = {}, {}
        self.dry_zones, self.mishaps, self.calls = set(), [], Counter()

    @property
    def vms(self):
        return [vm for members in self.members.values() for vm in members.values()]

    def boot_all(self, now):
        for name, members in self.members.items():
            for vm in members.values():
                if vm.state == "pending" and self.live[name].zone not in self.dry_zones:
                    vm.boot(now)

    def create(self, group, boot):
        def effect():
            assert group.name in [attempt.group.name for attempt in self.run.attempts()], "made before it was noted"
            if group.name not in self.live:
                names = [f"{group.name}-{rank}" for rank in range(group.size)]
                self.live[group.name] = group
                self.members[group.name] = {name: SimulatedVm(name, self.run.folder) for name in names}

        self._change("create", effect)
        return group.model_copy(update={"operation": "insert"})

    def observe(self, group, ready=frozenset()):
        self.calls["observe"] += 1
        vms = [Vm(vm.name, vm.state) for vm in self.members.get(group.name, {}).values()]
        is_dry = group.zone in self.dry_zones and any(vm.state == "pending" for vm in vms)
        fault = Fault(code="ZONE_RESOURCE_POOL_EXHAUSTED", message="None left.", shortage=True) if is_dry else None
        return Observation(group.name in self.live, vms, fault)

    def replace(self, group, boot, lost, successor):
        def effect():
            if group.name not in self.live:
                raise WattrunError("The group is gone.")
            self.members[group.name].pop(lost, None)
            self.members[group.name].setdefault(successor, SimulatedVm(successor, self.run.folder))

        self._change("replace", effect)

    def release(self, group, vms):
        self._change("release", lambda: [self.members.get(group.name, {}).pop(vm, None) for vm in vms])

    def delete(self, group):
        self._change("delete", lambda: (self.live.pop(group.name, None), self.members.pop(group.name, None)))
        return True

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
