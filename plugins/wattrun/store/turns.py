"""Take turns at a folder, where two processes at once would spoil it.

Each puts up a flag and then looks for the others', so at most one finds none. That needs only listings which show
every finished write, as a disk's and Cloud Storage's do.
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from wattrun.errors import WattrunError
from wattrun.store.location import Location
from wattrun.store.records.base import Record

log = logging.getLogger(__name__)

ABANDONED_SECONDS = 30
"""A flag that is not raised again for this long was left by a process that died."""
_PREFIX = "_wattrun-turn-"


class _Flag(Record):
    at: float
    shared: bool


@contextmanager
def taking_turn(folder: Location, name: str, *, shared: bool = False) -> Iterator[Callable[[], None]]:
    """Shared turns may overlap each other. Gives a check to call before each change, in case the turn has lapsed.

    A process that takes the `name` of one that died does not wait for it.
    """
    flag, ended, raised = folder / f"{_PREFIX}{name}", threading.Event(), 0.0

    def hoist() -> None:
        nonlocal raised
        flag.write(_Flag(at=(now := time.time()), shared=shared))
        raised = now

    def check() -> None:
        if time.time() > raised + ABANDONED_SECONDS * 2 / 3:
            raise WattrunError(f"This process stalled, and another may now be writing to {folder.uri}. Try again.")

    def keep_up() -> None:
        while not ended.wait(ABANDONED_SECONDS / 10):
            with suppress(Exception):  # `check` reports it, if it goes on.
                check()
                hoist()

    hoist()
    while _is_taken(folder, flag, shared):
        flag.remove()
        time.sleep(random.uniform(0.2, 1.5))
        hoist()
    (keeper := threading.Thread(target=keep_up, daemon=True)).start()
    try:
        yield check
    finally:
        ended.set()
        keeper.join()
        flag.remove()


def _is_taken(folder: Location, ours: Location, shared: bool) -> bool:
    for place in (folder / name for name in folder.names() if name.startswith(_PREFIX) and name != ours.name):
        if theirs := place.find(_Flag):
            if time.time() > theirs.at + ABANDONED_SECONDS:
                place.remove()
            elif not (shared and theirs.shared):
                return True
    return False
