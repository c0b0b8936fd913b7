"""See one slot's share through: watch its VM, and give it back. A retry is the reassignment."""

import logging
import time
from dataclasses import dataclass
from functools import cached_property

from wattrun.errors import FatalError, WattrunError
from wattrun.steps.context import RunContext
from wattrun.steps.planning.shares import trial_failures, unfinished_slots
from wattrun.steps.workers.health import SILENCE_SECONDS, why_lost, why_out_of_time
from wattrun.steps.workers.orders import order_after, send
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.records.groups import Group, Ledger
from wattrun.store.records.workers import Order, WorkerStatus, heartbeat_seconds
from wattrun.store.staging import digest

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


class Slot:
    def __init__(self, run: RunContext, number: int) -> None:
        self.run = run
        self.folder = run.folder
        self.number = number

    @cached_property
    def ledger(self) -> Ledger:
        ledger = self.run.ledger()
        if not ledger.search.number:
            self.run.check_store()
        return ledger

    def group_of(self, order: Order) -> Group:
        return self.ledger.attempt(order.group).group

    def assign(self) -> Order | None:
        """The slot's standing order if its VM can still finish it, or else a new one. None if no work is left."""
        if self.number not in self.ledger.search.slots:
            return None
        if reason := self.run.why_halted(self.ledger.search.number):
            if self.is_done():
                return None
            raise FatalError(reason)
        order = self.folder.assignment(self.number).read(Order)
        problem = self.look(order).problem
        if problem and not isinstance(problem, FatalError) and not self.is_done():
            order = self._reassign(order)
        send(order, self.folder)
        return order

    def look(self, order: Order) -> Progress:
        """Observe only. While the heartbeat is fresh, this is one read from the store."""
        place, attempt, compute = self.folder.status(order.vm), self.ledger.attempt(order.group), self.run.compute
        status, seen = place.find(WorkerStatus), None
        is_fresh = status and status.state == "ready" and time.time() < status.at + 3 * heartbeat_seconds(place)
        if not (status and is_fresh and not status.has_stalled):
            seen = self.run.backend.observe(attempt.group, frozenset(attempt.vms))
            status = place.find(WorkerStatus)  # It may have had last words since.
        rows = status.share_rows.get(order.slot, 0) if status else 0
        if status and order.key in status.finished:
            return Progress(status, rows, finished=True)
        if status and status.fatal:
            return Progress(status, rows, problem=FatalError(status.error))
        if limit := why_out_of_time(compute, attempt, status, time.time()):
            return Progress(status, rows, problem=FatalError(limit))
        cause = seen and why_lost(order, status, seen, compute.boot_timeout.total_seconds(), time.time())
        return Progress(status, rows, problem=WattrunError(f"{order.vm} {cause}") if cause else None)

    def conclude(self, order: Order, progress: Progress) -> None:
        """Act on an order that is over. Raises its problem, unless other VMs have done the share after all."""
        status, problem = progress.status, progress.problem
        if problem is None:
            ordered = {name.removesuffix(".json") for name in self.folder.orders(order.vm).names()}
            if status and ordered.issubset(status.finished):
                self._release(order, time.time())
            return
        self.run.check_store()
        if not (status and status.fatal) and self.is_done():
            self._release(order, self._billed_until(order))
        elif isinstance(problem, FatalError):
            log.info("The run cannot succeed, so the other workers are stopped too.")
            self.run.halt(order.search, str(problem))
            delete_groups(self.run)
            raise problem
        else:
            # Another task's being cleared can start a new search, whose VMs the next try then uses.
            reason = self.run.why_halted(self.run.ledger().search.number)
            raise FatalError(reason) if reason else problem

    def is_done(self) -> bool:
        failed = trial_failures(self.folder)
        trials = [trial for trial in self.run.plan.trials if trial.name not in failed]
        return not unfinished_slots(self.folder, trials, [self.number])

    def _release(self, order: Order, billed_until: float | None) -> None:
        try:
            self.run.backend.release(self.group_of(order), [order.vm])
        except WattrunError as error:
            log.warning("%s could not be released, and is left for the teardown: %s", order.vm, error)
        else:
            if billed_until:
                self.run.note_release(order.vm, billed_until)

    def _reassign(self, lost: Order) -> Order:
        billed_until, survivor = self._billed_until(lost), self._survivor(lost)
        # A replacement keeps the run as wide as it was, so a survivor is for when none can be had.
        if self.folder.status(lost.vm).exists() or not survivor:
            # Named after the VM that it replaces, so that slots which shared that one share this one.
            order = order_after(lost, f"{lost.group}-r{digest(lost.vm)[:6]}", lost.group)
            try:
                if not self.folder.release(order.vm).exists():
                    self.run.backend.replace(self.group_of(lost), self.run.request.boot, lost.vm, order.vm)
                self.run.note_release(lost.vm, billed_until or lost.issued)
                log.info("%s replaces %s.", order.vm, lost.vm)
                return order
            except WattrunError as error:
                if not survivor:
                    raise
                log.warning("%s could not be replaced: %s", lost.vm, error)
        self._release(lost, billed_until)
        log.info("%s takes over from %s.", survivor.vm, lost.vm)
        return survivor

    def _billed_until(self, lost: Order) -> float | None:
        """None for a VM that never ran."""
        if lost.vm in self._running(self.group_of(lost)):
            self.run.record(self.group_of(lost), lost.vm, lost.issued)
            return time.time()
        status = self.folder.status(lost.vm).find(WorkerStatus)
        return status.at if status else None

    def _survivor(self, lost: Order) -> Order | None:
        groups = [attempt.group for attempt in self.ledger.current if attempt.is_open]
        others = [(vm, group.name) for group in groups for vm in self._running(group) if vm != lost.vm]
        # Slots start at different VMs, so that several losses do not all land on one.
        start = self.number % max(len(others), 1)
        for vm, group in others[start:] + others[:start]:
            status = self.folder.status(vm).find(WorkerStatus)
            if (
                status
                and status.state == "ready"
                and time.time() < status.at + SILENCE_SECONDS
                and not status.has_stalled
            ):
                return order_after(lost, vm, group)
        return None

    def _running(self, group: Group) -> list[str]:
        seen = self.run.backend.observe(group, frozenset(self.ledger.attempt(group.name).vms))
        return [vm.name for vm in seen.vms if vm.state == "running"]
