"""Airflow's "Clear only failed tasks" runs `infer` again without the tasks that get VMs. One slot then gets them."""

from wattrun.steps.context import RunContext
from wattrun.store.records.groups import Ledger
from wattrun.store.records.summary import Summary
from wattrun.store.records.workers import Claim
from wattrun.store.staging import digest


def last_summary(run: RunContext) -> str:
    summary = run.folder.summary.find(Summary) if run.runs_workers else None
    return digest(summary.model_dump_json()) if summary else ""


def was_cleared(run: RunContext, ledger: Ledger) -> bool:
    """Whether the run was summed up after its last search, so that a task which runs now is part of a new try."""
    return last_summary(run) != ledger.search.summary


def is_searcher(run: RunContext, ledger: Ledger, slot: int, is_new_try: bool) -> bool:
    """In a new try, the first slot to ask is the one, and it stays so until its search is over."""
    me, place = Claim(by=f"slot {slot}"), run.folder.searcher(ledger.search.number + is_new_try)
    return me == (place.write_once(me) if is_new_try else place.find(Claim))


def has_vms_or_never_will(run: RunContext) -> bool:
    ledger = run.ledger()
    return not was_cleared(run, ledger) and (ledger.search.settled or bool(run.why_halted(ledger.search.number)))
