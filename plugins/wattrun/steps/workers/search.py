"""Get a group: ask one place after another until its workers are ready. `look` only observes; `act` changes things."""

import logging
import time
from dataclasses import dataclass, replace

from wattrun.compute.backend import Observation, Vm
from wattrun.compute.failover import GiveUp, KeepWaiting, MoveTo, Placement, Ready, Step, candidates, next_step
from wattrun.errors import FatalError, WattrunError, count
from wattrun.steps.context import RunContext
from wattrun.steps.workers.orders import give_first_orders
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.records.groups import Attempt, Fault, Group
from wattrun.store.records.workers import WorkerStatus

log = logging.getLogger(__name__)


def has_room(run: RunContext) -> bool:
    """Whether fewer than `max_groups` other runs of this experiment hold VMs."""
    request, backend = run.request, run.backend
    groups = [group for group in backend.groups() if group.experiment == request.experiment]
    others = [group for group in groups if group.owner != request.owner and group.deadline > time.time()]
    if len(others) < run.compute.max_groups:
        return True
    return len({group.owner for group in others if _holds_vms(backend.observe(group))}) < run.compute.max_groups


@dataclass
class GroupSearch:
    run: RunContext
    attempts: list[Attempt]
    """Those of this search. The ledger also has the attempts of the run's earlier tries."""

    def __post_init__(self) -> None:
        self._ready: frozenset[str] = frozenset()
        self._running: list[str] = []

    @classmethod
    def start(cls, run: RunContext) -> GroupSearch:
        """Adopt the run's group if it still has a whole one, or else ask for a new one."""
        search = cls(run, [])
        earlier = run.attempts()
        if earlier and _is_whole(earlier[-1], run):
            log.info("Adopting %s.", earlier[-1].group.name)
            search.attempts.append(earlier[-1])
        else:
            if earlier:
                delete_groups(run)
            search._ask(candidates(run.compute)[0])
        return search

    @classmethod
    def resume(cls, run: RunContext, attempts: list[Attempt]) -> GroupSearch:
        """Carry on from `attempts`, or from the ledger, which is ahead of them if a try was cut short."""
        noted = run.attempts()
        names = [attempt.group.name for attempt in noted]
        search = cls(run, noted[names.index(attempts[0].group.name) :] if noted else attempts)
        last = search.attempts[-1]
        if last.outcome == "pending" and not (last.fault or last.group.operation):
            search._create()  # The try may have ended between writing the attempt down and making it.
        return search

    @property
    def poll_seconds(self) -> float:
        """Quick while a stockout could end the attempt. A long boot or a patient wait can do with fewer calls."""
        attempt = self.attempts[-1]
        may_run_dry = len(self._running) < attempt.group.size and not self.run.compute.capacity_wait
        return 1 if may_run_dry or time.time() < attempt.started + 150 else 5

    def look(self) -> Step:
        attempt = self.attempts[-1]
        seen = Observation(exists=False) if attempt.fault else self.run.backend.observe(attempt.group, self._ready)
        self._running = [vm.name for vm in seen.vms if vm.state == "running"]
        if self.run.runs_workers:
            seen = replace(seen, vms=[self._ask_worker(vm) for vm in seen.vms])
        ready = self._ready if self.run.runs_workers else frozenset(self._running)
        return next_step(self.run.compute, self.attempts, seen, ready, time.time())

    def act(self, step: Step) -> list[str] | None:
        """Carry out what `look` decided. Returns the VMs once they are ready."""
        if not isinstance(step, KeepWaiting):
            self.run.record(self.attempts[-1].group, self._running, self.attempts[-1].started)
        match step:
            case Ready(vms):
                self._settle(vms)
                return vms
            case MoveTo(placement, fault):
                self._abandon(fault)
                self._ask(placement)
            case GiveUp(fault):
                self._abandon(fault)
                raise FatalError(_explain(self.attempts))
            case KeepWaiting():
                pass
        return None

    def _ask_worker(self, vm: Vm) -> Vm:
        if vm.state == "pending" or (vm.name in self._ready and vm.state == "running"):
            return vm
        status = self.run.folder.status(vm.name).find(WorkerStatus)
        if status and status.state == "ready":
            self._ready |= {vm.name}
        return replace(vm, boot_failure=status.error) if status and status.error else vm

    def _ask(self, place: Placement) -> None:
        request, compute, now = self.run.request, self.run.compute, time.time()
        searching_since = self.attempts[0].started if self.attempts else now
        group = Group(
            name=f"{request.prefix}-{len(self.run.attempts() or self.attempts) + 1}",
            owner=request.owner,
            experiment=request.experiment,
            zone=place.zone,
            machine_type=place.machine_type,
            size=request.size,
            deadline=max(now, searching_since + compute.capacity_wait) + compute.max_run_time.total_seconds(),
        )
        self.attempts.append(Attempt(group=group, started=now))
        self.run.note(self.attempts[-1])
        log.info("Asking for %s.", _wanted(group))
        self._create()

    def _create(self) -> None:
        answer = self.run.backend.create(self.attempts[-1].group, self.run.request.boot)
        self._update(**{"fault" if isinstance(answer, Fault) else "group": answer})

    def _settle(self, vms: list[str]) -> None:
        attempt = self.attempts[-1]
        if len(vms) < attempt.group.size:
            log.warning("Going ahead with %d of %d VMs.", len(vms), attempt.group.size)
            seen = self.run.backend.observe(attempt.group, frozenset(vms))
            self.run.release(attempt.group, [vm.name for vm in seen.vms if vm.name not in vms], self._running)
        self._update(outcome="ready", ended=attempt.ended or time.time(), vms=vms)
        if self.run.runs_workers:
            give_first_orders(self.run, attempt.group, vms)
        log.info("Ready after %.0f s: %s.", time.time() - attempt.started, ", ".join(vms))

    def _abandon(self, fault: Fault) -> None:
        attempt, deleted = self.attempts[-1], None
        log.warning("%s: %s: %s", attempt.group.zone, fault.code, fault.message)
        try:
            # Left alone, the group would go on asking for VMs, and might win some.
            self.run.backend.delete(attempt.group)
            deleted = time.time()
        except WattrunError as error:
            log.warning("%s is left for the teardown: %s", attempt.group.name, error)
        self._update(outcome="failed", ended=time.time(), fault=fault, vms=self._running, deleted=deleted)

    def _update(self, **changes: object) -> None:
        self.attempts[-1] = self.attempts[-1].model_copy(update=changes)
        self.run.note(self.attempts[-1])


def _holds_vms(seen: Observation) -> bool:
    return seen.exists and not (seen.vms and all(vm.state == "stopped" for vm in seen.vms))


def _is_whole(attempt: Attempt, run: RunContext) -> bool:
    if attempt.deleted or attempt.fault or attempt.group.deadline < time.time():
        return False
    if run.folder.halt(attempt.group.name).exists():
        return False
    seen = run.backend.observe(attempt.group)
    return sum(vm.state != "stopped" for vm in seen.vms) == attempt.group.size


def _wanted(group: Group) -> str:
    if group.zone == "local":
        return count(group.size, "local worker")
    return f"{group.size} x {group.machine_type} in {group.zone}"


def _explain(attempts: list[Attempt]) -> str:
    faults = [(attempt, attempt.fault) for attempt in attempts if attempt.fault]
    last, final = faults[-1]
    types = " or ".join(dict.fromkeys(attempt.group.machine_type for attempt in attempts))
    wanted = f"{last.group.size} x {types}"
    lines = [
        f"No capacity for {wanted}." if final.shortage or final.quota else f"Could not start {wanted}: {final.message}"
    ]
    for attempt, fault in faults:
        cause = f"{fault.code}: {fault.detail}" if fault.detail else fault.code
        seconds = (attempt.ended or attempt.started) - attempt.started
        lines.append(f"  {attempt.group.zone:<16} {attempt.group.machine_type}   {cause}   after {seconds:.0f} s")
    return "\n".join([*lines, *dict.fromkeys(fault.advice for _, fault in faults if fault.advice)])
