"""Run an experiment from its plan to its summary in one process, as Airflow would in tasks."""

import datetime as dt
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from wattrun.errors import InputError, describe
from wattrun.spec.experiment import Experiment
from wattrun.spec.sweep import by_machine
from wattrun.steps.context import RunContext
from wattrun.steps.driver import OnProgress, see_through
from wattrun.steps.folders import planned_requests
from wattrun.steps.naming import run_key
from wattrun.steps.planning.inputs import NoDataError
from wattrun.steps.planning.plan import plan_run
from wattrun.steps.summary.finish import Ending, finish_run, finish_unplanned
from wattrun.store.records.summary import Summary


def run_experiment(experiment: Experiment, run_id: str, date: dt.date, on_progress: OnProgress) -> Summary:
    """Raises InputError for bad input. Every other ending has a summary."""
    key, errors = run_key(run_id, "cli"), list[str | None]()
    try:
        run = RunContext(plan_run(experiment, run_id, key, date, None), None)
        if by_machine(experiment)[1:]:
            problems = _side_by_side([RunContext(one, None) for one in planned_requests(run.folder)], on_progress)
        else:
            problems = [see_through(run, on_progress)]
        errors = ["\n".join(dict.fromkeys(some)) or None for some in problems]
        return finish_run(run, *errors)
    except InputError:
        raise
    except Exception as error:
        status: Ending = "skipped" if isinstance(error, NoDataError) else "failed"
        reason = "\n".join(dict.fromkeys(filter(None, [*errors, describe(error)])))
        return finish_unplanned(experiment, run_id, key, date, status, reason, None)


def _side_by_side(runs: list[RunContext], on_progress: OnProgress) -> list[list[str]]:
    stop, progress = threading.Event(), dict.fromkeys(runs, (0, 0))

    def advance(run: RunContext, done: int, total: int) -> None:
        progress[run] = done, total
        on_progress(*map(sum, zip(*progress.values(), strict=True)))

    with ThreadPoolExecutor(len(runs)) as pool:
        futures = [pool.submit(see_through, run, partial(advance, run), stop) for run in runs]
        # An interrupt reaches this thread alone, and must not keep it from waiting for the teardowns.
        while not all(future.done() for future in futures):
            try:
                wait(futures)
            except KeyboardInterrupt:
                stop.set()
    return [future.result() for future in futures]
