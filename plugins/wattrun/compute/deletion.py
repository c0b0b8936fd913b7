"""Delete groups until they are gone. One that will not go does not hold up the rest."""

import time
from collections.abc import Callable, Iterable

from wattrun.compute.backend import Backend
from wattrun.errors import WattrunError
from wattrun.store.records.groups import Group

PATIENCE_SECONDS = 600
PAUSE_SECONDS = 2.0
REFUSED_ROUNDS = 4

Left = dict[Group, str]
"""The groups of which something is left, each with the refusal if there was one."""


def ask_to_delete(backend: Backend, groups: Iterable[Group]) -> Left:
    left = {}
    for group in groups:
        try:
            if not backend.delete(group):
                left[group] = ""
        except WattrunError as error:
            left[group] = str(error)
    return left


def until_gone(
    ask: Callable[[], Left], wait: Callable[[Left], None] | None = None, give_up_at: float | None = None
) -> None:
    """Repeat `ask` until nothing is left. `wait` takes the place of the pause between rounds."""
    give_up_at, refusals = give_up_at or time.time() + PATIENCE_SECONDS, 0
    while left := ask():
        refusals += all(left.values())
        if refusals == REFUSED_ROUNDS or time.time() > give_up_at:
            lines = [f"  {group.name}: {refusal or 'still being deleted'}" for group, refusal in left.items()]
            advice = "They stop at their deadline, and `wattrun reap` then deletes what is left."
            raise WattrunError("\n".join(["These are left, and their VMs may still be billing:", *lines, advice]))
        if wait:
            wait(left)
        else:
            time.sleep(PAUSE_SECONDS)
