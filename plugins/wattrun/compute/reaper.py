"""The last line of defence: delete groups that are provably ours and past their deadline."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from wattrun.compute.backend import Backend
from wattrun.compute.deletion import ask_to_delete, until_gone
from wattrun.store.records.groups import Group


def overdue(backend: Backend) -> list[Group]:
    return [group for group in backend.groups() if group.deadline < time.time()]


def reap(backend: Backend, groups: Sequence[Group]) -> None:
    until_gone(lambda: ask_to_delete(backend, groups))


def describe_overdue(group: Group) -> str:
    deadline = datetime.fromtimestamp(group.deadline, UTC)
    return f"{group.name}: {group.size} x {group.machine_type} in {group.zone}, due {deadline:%Y-%m-%d %H:%M} UTC"
