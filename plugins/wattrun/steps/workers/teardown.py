"""Give everything back. Neither a broken store nor one stubborn group stops the rest from going."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from wattrun.errors import WattrunError, describe
from wattrun.steps.context import RunContext
from wattrun.store.records.groups import Attempt, Group

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600


def delete_groups(run: RunContext) -> list[Group]:
    """Ask for the deletion of all that the run created, and return the groups of which something is still left."""
    open_attempts: list[Attempt] = []
    with _despite_the_store():
        open_attempts = [attempt for attempt in run.attempts() if attempt.deleted is None]
    # The ledger knows of a group that is too new to be listed; the listing works when the store does not.
    groups = {attempt.group.name: attempt.group for attempt in open_attempts}
    problems: dict[str, str] = {}
    try:
        groups = {group.name: group for group in run.backend.groups(f"{run.request.owner}-")} | groups
    except WattrunError as error:
        problems["The list of groups"] = str(error)
    left = []
    for group in groups.values():
        try:
            if not run.backend.delete(group):
                left.append(group)
        except WattrunError as error:
            problems[group.name] = str(error)
    with _despite_the_store():
        run.note(*(_closed(attempt) for attempt in open_attempts if attempt.group.name not in problems))
    if problems:
        raise still_there(run, [f"{name}: {problem}" for name, problem in problems.items()])
    return left


def still_there(run: RunContext, what: list[str]) -> WattrunError:
    lines = ["The teardown failed, and VMs may still be running.", *(f"  {line}" for line in what)]
    reap = f", and `wattrun reap --project {run.compute.project}` then deletes what is left"
    return WattrunError("\n".join([*lines, f"They stop at max_run_time{reap if run.compute.project else ''}."]))


def _closed(attempt: Attempt) -> Attempt:
    now, outcome = time.time(), "cancelled" if attempt.outcome == "pending" else attempt.outcome
    return attempt.model_copy(update={"deleted": now, "ended": attempt.ended or now, "outcome": outcome})


@contextmanager
def _despite_the_store() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("The store failed, and the teardown goes on without it: %s", describe(error))
