"""See one slot's share through: order it from a VM, watch it, and give the VM back. A retry is the reassignment."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from wattrun.errors import FatalError, WattrunError
from wattrun.spec.values import format_duration
from wattrun.steps.context import RunContext
from wattrun.steps.workers.health import SILENCE_SECONDS, why_lost
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.layout import RunFolder
from wattrun.store.records.groups import Attempt, Group, Ledger
from wattrun.store.records.workers import Halt, Order, Release, WorkerStatus, heartbeat_seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    status: WorkerStatus | None
    rows: int
    finished: bool = False
    problem: WattrunError | None = None

    @property
    def is_over(self) -> bool:
        return self.finished or self.problem is not None


def give_first_orders(run: RunContext, group: Group, vms: list[str]) -> None:
    """Set every slot to work at once, so that no GPU idles while Airflow schedules the tasks that watch them."""

    def give(slot: int) -> None:
        order = run.folder.assignment(slot).find(Order)
        if order is None or order.group != group.name:
            order = _order_after(order, slot, group, vms[slot % len(vms)])
        _send(order, run.folder)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(give, range(run.request.size)))


class Slot:
    def __init__(self, run: RunContext, number: int) -> None:
        self.run = run
        self.folder = run.folder
        self.number = number

    @cached_property
    def attempt(self) -> Attempt:
        return self.folder.ledger.read(Ledger).attempt(self.folder.assignment(self.number).read(Order).group)

    def assign(self) -> Order:
        """Return the slot's standing order if its VM can still finish it, or else write a new one."""
        self._check_group_stands()
        order = self.folder.assignment(self.number).read(Order)
        problem = self.look(order).problem
        if problem and not isinstance(problem, FatalError):
            order = self._reassign(order)
        _send(order, self.folder)
        return order

    def look(self, order: Order) -> Progress:
        """Observe only. While the heartbeat is fresh, this is one read from the store."""
        place = self.folder.status(order.vm)
        status, seen = place.find(WorkerStatus), None
        if not (status and status.state == "ready" and time.time() < status.at + 3 * heartbeat_seconds(place)):
            seen = self.run.backend.observe(self.attempt.group, frozenset(self.attempt.vms))
            status = place.find(WorkerStatus)  # It may have had last words since.
        rows = status.rows.get(order.key, 0) if status else 0
        if status and order.key in status.finished:
            return Progress(status, rows, finished=True)
        if status and status.fatal:
            return Progress(status, rows, problem=FatalError(status.error))
        compute = self.run.compute
        if time.time() > self.attempt.group.deadline:
            limit = f"compute.max_run_time ({format_duration(compute.max_run_time)})"
            return Progress(status, rows, problem=FatalError(f"The run reached {limit}. Raise it, and resume the run."))
        cause = seen and why_lost(order, status, seen, compute.boot_timeout.total_seconds(), time.time())
        return Progress(status, rows, problem=WattrunError(f"{order.vm} {cause}") if cause else None)

    def conclude(self, order: Order, progress: Progress) -> None:
        """Act on an order that is over. Raises its problem, if it has one."""
        if progress.problem:
            if isinstance(progress.problem, FatalError):
                log.info("The run cannot succeed, so the other workers are stopped too.")
                self.folder.halt(self.attempt.group.name).write_once(Halt(reason=str(progress.problem)))
                delete_groups(self.run)
            else:
                self._check_group_stands()
            raise progress.problem
        assert progress.status
        ordered = {name.removesuffix(".json") for name in self.folder.orders(order.vm).names()}
        if ordered.issubset(progress.status.finished):
            self._release(order.vm, billed=True)

    def _release(self, vm: str, *, billed: bool) -> None:
        try:
            self.run.release(self.attempt.group, [vm], billed=[vm] if billed else [])
        except WattrunError as error:
            log.warning("%s could not be released, and is left for the teardown: %s", vm, error)

    def _reassign(self, lost: Order) -> Order:
        group, backend = self.attempt.group, self.run.backend
        status = self.folder.status(lost.vm).find(WorkerStatus)
        running = [vm.name for vm in backend.observe(group, frozenset(self.attempt.vms)).vms if vm.state == "running"]
        survivor = self._survivor([vm for vm in running if vm != lost.vm])
        if status or lost.vm in running:
            self.run.record(group, [lost.vm], lost.issued)
            ended = status.at if status and lost.vm not in running else time.time()
            self.folder.release(lost.vm).write_once(Release(vm=lost.vm, at=ended))
        # A replacement keeps the run as wide as it was, so a survivor is for when none can be had.
        if status or not survivor:
            order = _order_after(lost, self.number, group, f"{group.name}-r{self.number}-{lost.number}")
            try:
                backend.replace(group, self.run.request.boot, lost.vm, order.vm)
                log.info("%s replaces %s.", order.vm, lost.vm)
                return order
            except WattrunError as error:
                if not survivor:
                    raise
                log.warning("%s could not be replaced: %s", lost.vm, error)
        self._release(lost.vm, billed=False)
        log.info("%s takes over from %s.", survivor, lost.vm)
        return _order_after(lost, self.number, group, survivor)

    def _survivor(self, running: list[str]) -> str | None:
        # Slots start at different VMs, so that several losses do not all land on one.
        start = self.number % max(len(running), 1)
        for vm in running[start:] + running[:start]:
            status = self.folder.status(vm).find(WorkerStatus)
            if status and status.state == "ready" and time.time() < status.at + SILENCE_SECONDS:
                return vm
        return None

    def _check_group_stands(self) -> None:
        if halt := self.folder.halt(self.attempt.group.name).find(Halt):
            raise FatalError(halt.reason)
        if self.folder.ledger.read(Ledger).attempt(self.attempt.group.name).deleted:
            raise FatalError("The run's workers were stopped before this share was done.")


def _order_after(previous: Order | None, slot: int, group: Group, vm: str) -> Order:
    number = previous.number + 1 if previous else 1
    return Order(slot=slot, vm=vm, group=group.name, number=number, issued=time.time())


def _send(order: Order, folder: RunFolder) -> None:
    """Safe to repeat, so a try that was cut short between the two writes is made good by the next."""
    if not (inbox := folder.order(order.vm, order.key)).exists():
        folder.assignment(order.slot).write(order)
        inbox.write(order)
