"""Run the steps in order in one process, as Airflow would run them in tasks."""

import datetime as dt
import logging
import signal
import time
from collections import Counter
from collections.abc import Callable
from importlib import import_module

from wattrun.errors import FatalError, InputError, describe
from wattrun.spec.experiment import Experiment
from wattrun.steps import RETRIES
from wattrun.steps.context import RunContext
from wattrun.steps.naming import run_key
from wattrun.steps.planning.inputs import NoDataError
from wattrun.steps.planning.plan import plan_run
from wattrun.steps.summary.finish import Ending, finish_run, finish_unplanned
from wattrun.steps.workers import teardown
from wattrun.steps.workers.orders import Slot
from wattrun.steps.workers.search import GroupSearch, has_room
from wattrun.store.records.plan import Plan
from wattrun.store.records.summary import Summary
from wattrun.store.records.workers import Order

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int], None]
"""Takes the rows done and the rows in all."""


def run_experiment(experiment: Experiment, run_id: str, date: dt.date, on_progress: OnProgress) -> Summary:
    """Raises InputError for bad input. Every other ending has a summary."""
    key = run_key(run_id, "cli")
    try:
        run = RunContext(plan_run(experiment, run_id, key, date, None), None)
    except InputError:
        raise
    except Exception as error:
        status: Ending = "skipped" if isinstance(error, NoDataError) else "failed"
        return finish_unplanned(experiment, run_id, key, date, status, describe(error), None)
    problems = []
    if run.request.size:
        problems += _guarded(lambda: _work(run, on_progress))
        problems += _guarded(lambda: _tear_down(run))
    try:
        return finish_run(run, "\n".join(problems) or None)
    except Exception as error:
        return finish_unplanned(experiment, run_id, key, date, "failed", "\n".join([*problems, describe(error)]), None)


def _guarded(step: Callable[[], None]) -> list[str]:
    try:
        step()
    except KeyboardInterrupt:
        return ["The run was interrupted."]
    except Exception as error:
        log.debug("The step failed.", exc_info=True)
        return [describe(error)]
    return []


def _work(run: RunContext, on_progress: OnProgress) -> None:
    pause = 0.03 if run.compute.backend == "local" and run.folder.root.is_local else 1
    if not has_room(run):
        log.info("Waiting: compute.max_groups other runs of this experiment hold workers.")
        while not has_room(run):
            time.sleep(3)
    search = GroupSearch.start(run)
    import_module(
        "wattrun.energy.accounting.accounts"
    )  # Slow to import, and there is nothing else to do while VMs boot.
    while search.act(search.look()) is None:
        time.sleep(pause)
    _infer(run, on_progress, pause)


def _infer(run: RunContext, on_progress: OnProgress, pause: float) -> None:
    plan = run.folder.plan.read(Plan)
    orders: dict[Slot, Order | None] = {Slot(run, number): None for number in range(run.request.size)}
    rows: dict[Slot, int] = {}
    failures: Counter[Slot] = Counter()
    while orders:
        for slot in list(orders):
            try:
                order = orders[slot] = orders[slot] or slot.assign()
                progress = slot.look(order)
                rows[slot] = max(progress.rows, rows.get(slot, 0))
                if progress.is_over:
                    slot.conclude(order, progress)
                    del orders[slot]
            except Exception as error:
                failures[slot] += 1
                if isinstance(error, FatalError) or failures[slot] > RETRIES:
                    raise
                log.warning("%s. Trying again.", describe(error).rstrip("."))
                orders[slot] = None
        on_progress(sum(rows.values()), sum(plan.slot_rows) * len(plan.trials))
        time.sleep(pause if orders else 0)


def _tear_down(run: RunContext) -> None:
    if run.compute.backend == "gce":
        log.info("Deleting the group, which can take a minute or two.")
    # A second Ctrl-C must not come between the first and the request to delete.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        left = teardown.delete_groups(run)
    finally:
        signal.signal(signal.SIGINT, interrupt)
    if left:
        teardown.tear_down(run)
