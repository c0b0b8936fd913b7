"""The last line of defence: delete groups that are provably ours and past their deadline."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from wattrun.compute.backend import Backend
from wattrun.errors import WattrunError
from wattrun.store.records.groups import Group

PATIENCE_SECONDS = 600
PAUSE_SECONDS = 2


def overdue(backend: Backend) -> list[Group]:
    return [group for group in backend.groups() if group.deadline < time.time()]


def reap(backend: Backend, groups: Sequence[Group]) -> None:
    """Delete the groups side by side, and wait until they are gone. One that will not go does not hold up the rest."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    left, problems = list(groups), []
    while True:
        for group in list(left):
            try:
                if backend.delete(group):
                    left.remove(group)
            except WattrunError as error:
                left.remove(group)
                problems.append(f"  {group.name}: {error}")
        if not left or time.monotonic() > give_up:
            break
        time.sleep(PAUSE_SECONDS)
    problems += [f"  {group.name}: still being deleted" for group in left]
    if problems:
        raise WattrunError("\n".join(["These are left, and their VMs may still be billing:", *problems]))


def describe_overdue(group: Group) -> str:
    deadline = datetime.fromtimestamp(group.deadline, UTC)
    return f"{group.name}: {group.size} x {group.machine_type} in {group.zone}, due {deadline:%Y-%m-%d %H:%M} UTC"
