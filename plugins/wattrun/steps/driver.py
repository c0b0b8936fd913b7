"""See a planned run's VMs through in one process, as Airflow would in tasks."""

import logging
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import count

from wattrun.errors import FatalError, describe
from wattrun.steps import RETRIES
from wattrun.steps.context import RunContext
from wattrun.steps.workers import teardown
from wattrun.steps.workers.search import GroupSearch
from wattrun.steps.workers.slot import Slot
from wattrun.steps.workers.starting import has_room
from wattrun.store.records.workers import Order

log = logging.getLogger(__name__)

INTERRUPTED = "The run was interrupted."

OnProgress = Callable[[int, int], None]
"""Takes the rows done and the rows in all."""


def see_through(run: RunContext, on_progress: OnProgress, stop: threading.Event | None = None) -> list[str]:
    """Get VMs, set them to work, and give them back whatever happens. Returns what went wrong.

    Only the main thread gets Ctrl-C, so `stop` interrupts a run in another.
    """
    if not run.request.size:
        return []
    is_near = run.compute.backend == "local" and run.folder.root.is_local

    def pause(seconds: float = 0.02 if is_near else 1) -> None:
        time.sleep(seconds)
        if stop and stop.is_set():
            raise KeyboardInterrupt

    problems: list[str] = []
    try:
        with _noting(problems):
            _get_vms(run, pause)
            _infer(run, on_progress, pause)
    finally:
        with _noting(problems):
            _tear_down(run)
    return list(dict.fromkeys(problems))


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        problems.append(INTERRUPTED)
    except Exception as error:
        log.debug("The step failed.", exc_info=True)
        problems.append(describe(error))


def _check_retry(error: Exception, failures: int) -> None:
    if isinstance(error, FatalError) or failures > RETRIES:
        raise error
    log.warning("%s. Trying again.", describe(error).rstrip("."))


def _get_vms(run: RunContext, pause: Callable[..., None]) -> None:
    if not has_room(run):
        log.info("Waiting: compute.max_groups other runs of this experiment hold workers.")
        while not has_room(run):
            pause(3)
    search = None
    for failures in count(1):
        try:
            search = GroupSearch.resume(run) if search else GroupSearch.start(run)
            # There is nothing else to do while VMs boot, and the summary will need it.
            import_module("wattrun.energy.accounting.accounts")
            while search.advance() is None:
                pause()
            return
        except Exception as error:
            run.check_store()
            _check_retry(error, failures)
            pause()


def _infer(run: RunContext, on_progress: OnProgress, pause: Callable[[], None]) -> None:
    totals = [rows * len(run.plan.trials) for rows in run.plan.slot_rows]
    orders: dict[Slot, Order | None] = {Slot(run, number): None for number in range(run.request.size)}
    rows = [0] * len(totals)
    failures: Counter[Slot] = Counter()
    while orders:
        for slot in list(orders):
            try:
                order = orders[slot] = orders[slot] or slot.assign()
                if order and not (progress := slot.look(order)).is_over:
                    rows[slot.number] = max(progress.rows, rows[slot.number])
                    continue
                if order:
                    slot.conclude(order, progress)
                rows[slot.number] = totals[slot.number]
                del orders[slot]
            except Exception as error:
                failures[slot] += 1
                _check_retry(error, failures[slot])
                orders[slot] = None
        on_progress(sum(rows), sum(totals))
        if orders:
            pause()


def _tear_down(run: RunContext) -> None:
    if run.compute.backend == "gce":
        log.info("Deleting the run's groups, which can take a minute or two.")
    with _deaf_to_ctrl_c():
        left = teardown.delete_groups(run)
    if left:
        teardown.tear_down(run)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A second Ctrl-C must not come between the first and the request to delete."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield
