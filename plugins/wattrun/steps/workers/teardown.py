"""Give everything back. Neither a broken store nor a failed listing stops the rest from going."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from wattrun.compute.deletion import Left, ask_to_delete, until_gone
from wattrun.errors import WattrunError, describe
from wattrun.steps.context import RunContext
from wattrun.store.records.groups import Attempt

log = logging.getLogger(__name__)


def tear_down(run: RunContext) -> None:
    until_gone(lambda: delete_groups(run))


def has_groups(run: RunContext) -> bool:
    return not all(attempt.gone for attempt in run.attempts())


def delete_groups(run: RunContext) -> Left:
    """Ask once for the deletion of all that the run created."""
    noted: list[Attempt] | None = None
    with _despite_the_store():
        ledger = run.ledger()
        noted = [attempt for attempt in ledger.attempts if not attempt.gone]
        if ledger.search.number:
            run.halt(ledger.search.number, "The run's workers were stopped before its work was done.")
    left = ask_to_delete(run.backend, [attempt.group for attempt in noted or []])
    with _despite_the_store():
        if closed := [attempt.after_deletion(left.get(attempt.group), time.time()) for attempt in noted or []]:
            run.save(run.ledger().with_attempts(*closed))
    # The ledger knows of a group that is too new to be listed; the listing works when the store does not.
    try:
        listed = run.backend.groups(f"{run.request.owner}-")
    except WattrunError as error:
        if noted is None or not run.runs_workers:
            raise
        log.warning("The groups could not be listed, and the teardown goes by the run's own notes: %s", error)
        return left
    asked = {attempt.group.name for attempt in noted or []}
    return left | ask_to_delete(run.backend, [group for group in listed if group.name not in asked])


@contextmanager
def _despite_the_store() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("The store failed, and the teardown goes on without it: %s", describe(error))
