"""Create, shrink and abandon a search's groups. Each change is written in the ledger before it is asked for."""

import logging
import time
from functools import cached_property

from wattrun.compute.backend import Observation
from wattrun.compute.deletion import ask_to_delete
from wattrun.compute.failover.decision import Ask, Trim
from wattrun.compute.failover.setbacks import OWN_QUOTA_SECONDS
from wattrun.errors import WattrunError, count
from wattrun.steps.context import RunContext
from wattrun.steps.workers.budget import Budget
from wattrun.store.records.groups import Attempt, Fault, Group, Ledger

log = logging.getLogger(__name__)


class Groups:
    def __init__(self, run: RunContext, ledger: Ledger) -> None:
        self.run = run
        self.ledger = ledger

    @cached_property
    def budget(self) -> Budget:
        run = self.run
        return Budget(run.compute, run.request.size, run.plan.experiment if run.runs_workers else None)

    def save(self, ledger: Ledger) -> None:
        self.run.save(ledger)
        self.ledger = ledger

    def ask(self, step: Ask) -> None:
        request, compute, now = self.run.request, self.run.compute, time.time()
        timed = max(now, self.ledger.search.started + compute.capacity_wait) + compute.max_run_time.total_seconds()
        paid = now + self.budget.seconds_for(step.place, step.size * (1 + step.rivals), self.ledger.attempts)
        group = Group(
            name=f"{request.prefix}-{len(self.ledger.attempts) + 1}",
            owner=request.owner,
            experiment=request.experiment,
            zone=step.place.zone,
            machine_type=step.place.machine_type,
            size=step.size,
            deadline=min(timed, paid),
        )
        attempt = Attempt(group=group, started=now, usd_per_hour=self.budget.price(step.place), capped=paid < timed)
        if paid == now:
            self._note(attempt.but(fault=self._over_budget(), refused=step.size))
            return
        self._note(attempt)
        wanted = count(step.size, "local worker") if group.zone == "local" else f"{step.size} x {group.machine_type}"
        log.info("Asking for %s.", wanted if group.zone == "local" else f"{wanted} in {group.zone}")
        self.create(attempt)

    def create(self, attempt: Attempt) -> None:
        answer = self.run.backend.create(attempt.group, self.run.request.boot)
        self._note(attempt.but(fault=answer) if isinstance(answer, Fault) else attempt.but(group=answer))

    def record_running(self, seen: dict[str, Observation]) -> None:
        for name, observation in seen.items():
            attempt = self.ledger.attempt(name)
            if new := [vm.name for vm in observation.vms if vm.state == "running" and vm.name not in attempt.vms]:
                for vm in new:
                    self.run.record(attempt.group, vm, attempt.started)
                self._note(attempt.but(vms=attempt.vms + new))

    def trim(self, step: Trim, seen: Observation) -> None:
        attempt, fault = self.ledger.attempt(step.group), step.fault
        wanted = [vm for vm in seen.vms if attempt.kept is None or vm.name in attempt.kept]
        started = {*(attempt.vms if attempt.kept is None else set(attempt.vms) & set(attempt.kept))}
        started |= {vm.name for vm in wanted if vm.state != "pending"}
        refused = attempt.claimed - len(started.union(step.keep)) if fault else 0
        trimmed = attempt.but(kept=step.keep, given_back=None, fault=fault or attempt.fault)
        if fault:
            log.warning("%s: %s: %s", attempt.group.zone, fault.code, fault.message)
            trimmed = trimmed.but(failed_boots=attempt.failed_boots + len(started.intersection(fault.vms)))
        if step.keep:
            log.info("Keeping %d of the %d VMs asked of %s.", len(step.keep), attempt.group.size, attempt.group.zone)
        else:
            trimmed = trimmed.but(outcome="failed" if fault else "cancelled", ended=time.time())
        self._note(trimmed)
        self.give_back(step.group, refused)

    def give_back(self, name: str, refused: int = 0) -> None:
        """Left alone, a group would go on asking for VMs, and might win some. A failure is left for the next try."""
        attempt, now = self.ledger.attempt(name), time.time()
        if attempt.kept:
            refusal = self._shrink(attempt.group, attempt.kept)
        else:
            refusal = ask_to_delete(self.run.backend, [attempt.group]).get(attempt.group)
            attempt = attempt.after_deletion(refusal, now)
        if refusal:
            log.warning("%s could not be given back yet: %s", name, refusal)
        elif not attempt.given_back:
            for vm in set(attempt.vms).difference(attempt.kept or ()):
                self.run.note_release(vm, now)
            attempt = attempt.but(given_back=now, refused=min(attempt.refused + refused, attempt.group.size))
        self._note(attempt.but(asked_back=now))

    def _shrink(self, group: Group, kept: list[str]) -> str | None:
        try:
            seen = self.run.backend.observe(group, frozenset(kept))
            self.run.backend.release(group, [vm.name for vm in seen.vms if vm.name not in kept])
        except WattrunError as error:
            return str(error)
        return None

    def _over_budget(self) -> Fault:
        cap, spent = self.run.compute.max_cost_usd, self.budget.committed(self.ledger.attempts)
        is_owed = any(attempt.is_leaving and not attempt.given_back for attempt in self.ledger.current)
        return Fault(
            code="OVER_BUDGET",
            message=f"up to ${spent:.2f} of compute.max_cost_usd (${cap:g}) is already spent or promised.",
            patience=OWN_QUOTA_SECONDS if is_owed else 0,
            advice="Raise compute.max_cost_usd, and resume the run.",
        )

    def _note(self, attempt: Attempt) -> None:
        self.save(self.ledger.with_attempts(attempt))
