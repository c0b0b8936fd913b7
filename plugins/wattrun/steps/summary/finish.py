"""Write a run's summary and report, however it ended."""

import datetime as dt
import logging
import time
from itertools import zip_longest
from typing import Literal

from wattrun.errors import InputError, count, describe
from wattrun.spec.experiment import Experiment
from wattrun.steps.context import RunContext
from wattrun.steps.folders import RunFolders, machine_folders
from wattrun.steps.summary.delivery import deliver_rows, store_summary
from wattrun.steps.summary.machines import machine_outcome, with_totals
from wattrun.store.layout import RunFolder
from wattrun.store.location import Credentials
from wattrun.store.records.accounts import EnergyAccount
from wattrun.store.records.groups import Attempt
from wattrun.store.records.plan import Plan
from wattrun.store.records.summary import AttemptSummary, Status, Summary
from wattrun.store.records.timeline import VmTimeline

log = logging.getLogger(__name__)

Ending = Literal["failed", "skipped"]


def finish_run(run: RunContext, *errors: str | None) -> Summary:
    """`errors` says for each machine what went wrong in the earlier steps, if anything did."""
    plan, folder, timelines = run.plan, run.folder, list[VmTimeline]()
    experiment = plan.comparison or plan.experiment
    summary = _blank(experiment, plan.run_id, plan.date, plan.planned_at, "success", None)
    if not experiment.logs:
        summary, timelines = _over_trials(summary, plan, folder, errors)
        return store_summary(summary, timelines, folder, experiment)
    try:
        return store_summary(_over_logs(summary, plan, folder), [], folder, experiment)
    except InputError as error:
        store_summary(summary.but(status="failed", error=str(error)), [], folder, experiment)
        raise


def close_abandoned(run: RunContext) -> None:
    """What a try spent stays in the history, also when the run starts afresh without having summed it up."""
    summary = run.folder.summary.find(Summary)
    ended = summary.finished.timestamp() if summary else 0
    if any(attempt.started > ended for attempt in run.attempts()):
        finish_run(run, "The run was started afresh before this try had ended.")


def finish_unplanned(
    experiment: Experiment,
    run_id: str,
    key: str,
    date: dt.date | None,
    status: Ending,
    error: str,
    credentials: Credentials | None,
) -> Summary:
    """Sum up a run without its plan. The store may be the trouble, so failing to store this is no error."""
    summary = _blank(experiment, run_id, date, time.time(), status, error)
    try:
        return store_summary(summary, [], RunFolders(experiment, key, credentials).fresh(), experiment)
    except Exception as problem:
        log.warning("The summary could not be stored: %s", describe(problem))
        return summary


def _over_trials(
    summary: Summary, plan: Plan, first: RunFolder, errors: tuple[str | None, ...]
) -> tuple[Summary, list[VmTimeline]]:
    experiment = plan.comparison or plan.experiment
    outcomes = [machine_outcome(*pair) for pair in zip_longest(machine_folders(first, experiment), errors)]
    finished = [trial for outcome in outcomes for trial in outcome.trials]
    trials = [one.summary for one in finished]
    faults = [outcome.fault for outcome in outcomes if outcome.fault]
    if not faults and all(trial.error for trial in trials):
        faults = [f"{trial.name}: {trial.error}" for trial in trials]
    # From the records, so that summing up again changes nothing.
    ended = max((vm.end for outcome in outcomes for vm in outcome.vms), default=0)
    attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
    ended = max([ended, *(attempt.ended or attempt.started for attempt in attempts)])
    summary = summary.but(
        status="partial" if any(trial.rejected_rows or trial.error for trial in trials) else "success",
        finished=_moment(ended) if ended else _first_finish(first),
        trials=trials,
        machines=[outcome.summary for outcome in outcomes] if plan.comparison else [],
        attempts=[*map(_attempt, attempts)],
        warnings=plan.warnings,
    )
    summary = with_totals(summary, outcomes)
    if faults:
        summary = summary.but(status="failed", error="\n".join(dict.fromkeys(faults)))
    else:
        if trials[1:] or experiment.evaluate or experiment.choose.require:
            from wattrun.steps.summary.judging import judge

            summary = judge(summary, experiment, finished)
        summary = deliver_rows(summary, experiment, plan, first)
    return summary, [timeline for outcome in outcomes for timeline in outcome.accounts.timelines]


def _over_logs(summary: Summary, plan: Plan, folder: RunFolder) -> Summary:
    from wattrun.energy.logs import summarize_logs

    totals = summarize_logs(plan.experiment, [folder.root.at(source.uri) for source in plan.logs], plan.date.year)
    nothing_read = "\n".join([f"None of {count(len(plan.logs), 'log')} could be read.", *totals.unreadable[:10]])
    return summary.but(
        status="failed" if not totals.logs else "partial" if totals.unreadable else "success",
        error=None if totals.logs else nothing_read,
        finished=_first_finish(folder),
        logs=totals.logs,
        energy=totals.energy,
        co2e_grams=totals.co2e_grams,
        footprint=totals.footprint,
        warnings=totals.unreadable + totals.warnings,
    )


def _first_finish(folder: RunFolder) -> dt.datetime:
    earlier = folder.summary.find(Summary)
    return earlier.finished if earlier and earlier.status != "failed" else _moment(time.time())


def _attempt(attempt: Attempt) -> AttemptSummary:
    return AttemptSummary(
        zone=attempt.group.zone,
        machine_type=attempt.group.machine_type,
        outcome=attempt.outcome,
        code=attempt.fault.code if attempt.fault else None,
        message=attempt.fault.message if attempt.fault else None,
        seconds=(attempt.ended or time.time()) - attempt.started,
    )


def _blank(
    experiment: Experiment, run_id: str, date: dt.date | None, started: float, status: Status, error: str | None
) -> Summary:
    return Summary(
        experiment=experiment.name,
        run_id=run_id,
        date=date,
        started=_moment(started),
        finished=_moment(started),
        settings=experiment.model_dump(mode="json"),
        status=status,
        error=error,
        energy=EnergyAccount(unknown_because="The run has no figures."),
    )


def _moment(seconds: float) -> dt.datetime:
    return dt.datetime.fromtimestamp(seconds, dt.UTC)
