"""Whether a search may start, what it starts from, and what to say if it fails."""

import time

from wattrun.errors import WattrunError
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.steps.context import RunContext
from wattrun.steps.planning.shares import unfinished_slots
from wattrun.steps.workers.revival import last_summary, was_cleared
from wattrun.steps.workers.teardown import delete_groups, tear_down
from wattrun.store.records.groups import Attempt, Group, Ledger, Search
from wattrun.store.staging import digest


def has_room(run: RunContext) -> bool:
    """Whether fewer than `max_groups` other runs of this experiment hold VMs."""
    request, limit = run.request, run.compute.max_groups
    groups = [group for group in run.backend.groups() if group.experiment == request.experiment]
    others = [group for group in groups if group.owner != request.owner and group.deadline > time.time()]
    return len(others) < limit or len({group.owner for group in others if _holds_vms(run, group)}) < limit


def can_adopt(run: RunContext) -> bool:
    ledger = run.ledger()
    if ledger.search.request != _digest_of(run) or run.why_halted(ledger.search.number) or was_cleared(run, ledger):
        return False
    return all(_is_whole(run, attempt) for attempt in ledger.current if attempt.is_open)


def begin_search(run: RunContext) -> Ledger:
    """Give back what earlier tries left, and write down what is still to do."""
    slots, machine_type = list(range(run.request.size)), None
    if run.attempts():
        # Under a cap, what the earlier groups might still cost is not free to spend until they are gone.
        (tear_down if run.compute.max_cost_usd else delete_groups)(run)
    earlier = run.ledger()
    if earlier.attempts and run.runs_workers:
        slots = unfinished_slots(run.folder, run.plan.trials, slots)
        if any(run.folder.finished_shards(trial.key) for trial in run.plan.trials):
            machine_type = _machine_type_used(earlier)
    search = Search(
        number=earlier.search.number + 1,
        started=time.time(),
        request=_digest_of(run),
        summary=last_summary(run),
        first_attempt=len(earlier.attempts),
        slots=slots,
        machine_type=machine_type,
    )
    run.save(ledger := Ledger(attempts=earlier.attempts, search=search))
    return ledger


def explain_failure(ledger: Ledger, compute: ComputeSpec) -> str:
    faults = [(attempt, attempt.fault) for attempt in ledger.current if attempt.fault]
    final = next((fault for _, fault in faults if fault.rules_out == "everything"), faults[-1][1])
    types = list(dict.fromkeys(attempt.group.machine_type for attempt in ledger.current))
    wanted = f"{len(ledger.search.slots)} x {' or '.join(types)}"
    lines = [
        f"No capacity for {wanted}." if final.shortage or final.quota else f"Could not start {wanted}: {final.message}"
    ]
    for attempt in ledger.current:
        fault, seconds = attempt.fault, (attempt.ended or time.time()) - attempt.started
        supplied = f"supplied {attempt.claimed} of {attempt.group.size}" if attempt.claimed else ""
        cause = ": ".join(filter(None, [fault.code, fault.detail])) if fault else ""
        answer = ", ".join(filter(None, [supplied, cause])) or "given back"
        lines.append(f"  {attempt.group.zone:<16} {attempt.group.machine_type}   {answer}   after {seconds:.0f} s")
    lines += dict.fromkeys(fault.advice for _, fault in faults if fault.advice)
    if held := sum(attempt.claimed for attempt in ledger.current):
        lines.append(f"To go ahead with what there is, set compute.min_size to {held}.")
    if len(types) < len(compute.machine_types) and (ledger.search.machine_type or ledger.search.orders):
        lines.append(f"Work began on {types[-1]}, and a run keeps to one machine type. A new run may use another.")
    return "\n".join(lines)


def _holds_vms(run: RunContext, group: Group) -> bool:
    try:
        seen = run.backend.observe(group)
    except WattrunError:
        return False  # Another run's zone being out of reach is no reason to hold this one up.
    return seen.exists and not (seen.vms and all(vm.state == "stopped" for vm in seen.vms))


def _digest_of(run: RunContext) -> str:
    return digest(run.request.model_dump_json())


def _is_whole(run: RunContext, attempt: Attempt) -> bool:
    if attempt.refusal or attempt.group.deadline < time.time():
        return False
    alive = {vm.name for vm in run.backend.observe(attempt.group).vms if vm.state != "stopped"}
    return len(alive) == attempt.claimed and alive.issuperset(attempt.vms if attempt.kept is None else attempt.kept)


def _machine_type_used(ledger: Ledger) -> str | None:
    """Format 1 notes no orders, and gave them only to a group that was ready."""
    worked = (one for one in ledger.current if one.outcome == "ready" or ledger.search.orders.keys() & set(one.vms))
    return ledger.search.machine_type or next((attempt.group.machine_type for attempt in worked), None)
