"""Get a VM for each slot, from as many zones as it takes. `look` only observes; `act` changes things."""

import logging
import time
from dataclasses import replace
from typing import Self

from wattrun.compute.backend import Observation, Vm
from wattrun.compute.failover.decision import (
    Ask,
    Employ,
    GiveBackAgain,
    GiveUp,
    KeepWaiting,
    Ready,
    Step,
    Trim,
    next_step,
)
from wattrun.compute.failover.situation import Situation
from wattrun.errors import FatalError
from wattrun.steps.context import RunContext
from wattrun.steps.workers.budget import places_of
from wattrun.steps.workers.groups import Groups
from wattrun.steps.workers.orders import send_first_orders
from wattrun.steps.workers.starting import begin_search, can_adopt, explain_failure
from wattrun.store.records.groups import Attempt, Ledger
from wattrun.store.records.workers import WorkerStatus

log = logging.getLogger(__name__)


class GroupSearch(Groups):
    def __init__(self, run: RunContext, ledger: Ledger) -> None:
        super().__init__(run, ledger)
        self._places = [p for p in places_of(run.compute) if ledger.search.machine_type in (None, p.machine_type)]
        self._seen: dict[str, Observation] = {}
        self._statuses: dict[str, WorkerStatus] = {}

    @classmethod
    def start(cls, run: RunContext) -> Self:
        """Adopt the run's groups if they are still whole, or else ask for new ones."""
        if can_adopt(run):
            log.info("Adopting the run's VMs.")
            return cls.resume(run)
        search = cls(run, begin_search(run))
        search.budget.check()
        while isinstance(step := search.look(), Ask):
            search.act(step)
            if len(search.attempts) >= run.compute.parallel_zones:
                break
        return search

    @classmethod
    def resume(cls, run: RunContext) -> Self:
        search = cls(run, run.ledger())
        search._check_not_halted()
        for attempt in search.attempts:
            if attempt.outcome == "pending" and not (attempt.fault or attempt.vms or attempt.group.operation):
                search.create(attempt)  # A try may have ended between writing the attempt down and making it.
        return search

    @property
    def attempts(self) -> list[Attempt]:
        return self.ledger.current

    @property
    def poll_seconds(self) -> float:
        """Quick while a stockout could show. A long boot or a patient wait can do with fewer calls."""
        is_pending = any(vm.state == "pending" for seen in self._seen.values() for vm in seen.vms)
        is_young = any(time.time() < attempt.started + 150 for attempt in self.attempts)
        return 1 if is_young or (is_pending and not self.run.compute.capacity_wait) else 5

    def advance(self) -> list[str] | None:
        """Do all that can be done now. Returns the VMs once the search is over."""
        while not isinstance(step := self.look(), KeepWaiting):
            if (vms := self.act(step)) is not None:
                return vms
        return None

    def look(self, now: float | None = None) -> Step:
        orders, now = self.ledger.search.orders, now or time.time()
        if self.ledger.search.settled:
            return Ready(list(orders))
        self._seen = {attempt.group.name: self._observe(attempt) for attempt in self.attempts if attempt.is_open}
        running = frozenset(vm.name for seen in self._seen.values() for vm in seen.vms if vm.state == "running")
        heard = self._statuses.values()
        is_late = any(now > one.group.deadline and not orders.keys().isdisjoint(one.vms) for one in self.attempts)
        situation = Situation(
            self.run.compute,
            self._places,
            self.ledger,
            now,
            self._seen,
            ready=frozenset(s.vm for s in heard if s.state == "ready") if self.run.runs_workers else running,
            doomed=frozenset(status.vm for status in heard if status.fatal),
            work_is_over=is_late or any(self._ends_the_work(status) for status in heard if status.vm in orders),
        )
        step = next_step(situation)
        return KeepWaiting() if isinstance(step, Employ) and not self.run.runs_workers else step

    def act(self, step: Step) -> list[str] | None:
        """Carry out what `look` decided. Returns the VMs once the search is over."""
        if isinstance(step, KeepWaiting):
            return None
        self._check_not_halted()
        self.record_running(self._seen)
        match step:
            case Ask():
                self.ask(step)
            case Trim(group):
                self.trim(step, self._seen[group])
            case GiveBackAgain(group):
                self.give_back(group)
            case Employ(vms):
                self._employ(vms)
            case Ready(vms):
                self._settle(vms)
                return vms
            case GiveUp():
                reason = explain_failure(self.ledger, self.run.compute)
                self._keep_only([])
                self.run.halt(self.ledger.search.number, reason)
                raise FatalError(reason)
        return None

    def _ends_the_work(self, status: WorkerStatus) -> bool:
        """A VM that helps others has finished only when there is nothing left to take."""
        return status.fatal or (bool(status.finished) and len(self.run.plan.trials) == 1)

    def _observe(self, attempt: Attempt) -> Observation:
        if attempt.refusal:
            return Observation(exists=False)
        booted = frozenset([*self._statuses, *self.ledger.search.orders])
        seen = self.run.backend.observe(attempt.group, booted)
        return replace(seen, vms=[self._ask_worker(vm) for vm in seen.vms]) if self.run.runs_workers else seen

    def _ask_worker(self, vm: Vm) -> Vm:
        status = None if vm.state == "pending" else self.run.folder.status(vm.name).find(WorkerStatus)
        if status and status.state != "loading":
            self._statuses[vm.name] = status
        return replace(vm, boot_failure=status.error) if status and status.error else vm

    def _employ(self, vms: list[str]) -> None:
        """Orders go out from here, so that no GPU idles until the rest are up and Airflow has started their tasks."""
        search = self.ledger.search
        idle = [vm for vm in vms if vm not in search.orders]
        new = dict(zip(idle, (slot for slot in search.slots if slot not in search.orders.values()), strict=False))
        send_first_orders(self.run, self.ledger, {slot: vm for vm, slot in new.items()})
        self.save(self.ledger.with_search(orders=search.orders | new))

    def _settle(self, vms: list[str]) -> None:
        if self.ledger.search.settled:
            return
        self._employ(vms)
        spare = [slot for slot in self.ledger.search.slots if slot not in self.ledger.search.orders.values()]
        if spare:
            log.warning("Going ahead with %d of %d VMs.", len(vms), len(vms) + len(spare))
            send_first_orders(self.run, self.ledger, {slot: vms[n % len(vms)] for n, slot in enumerate(spare)})
        self._keep_only(vms)
        ready = [attempt.but(outcome="ready", ended=time.time()) for attempt in self.attempts if attempt.is_open]
        self.save(self.ledger.with_attempts(*ready).with_search(settled=True))
        log.info("Ready after %.0f s: %s.", time.time() - self.ledger.search.started, ", ".join(vms) or "no VM needed")

    def _keep_only(self, vms: list[str]) -> None:
        for attempt in self.attempts:
            keep, name = [vm for vm in attempt.vms if vm in vms], attempt.group.name
            if attempt.is_open and len(keep) < attempt.claimed:
                self.trim(Trim(name, keep), self._seen[name])
            elif attempt.is_leaving:
                self.give_back(name)

    def _check_not_halted(self) -> None:
        if reason := self.run.why_halted(self.ledger.search.number):
            raise FatalError(reason)
