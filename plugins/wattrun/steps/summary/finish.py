"""Write a run's summary and report, however it ended."""

import datetime as dt
import logging
import time
from itertools import chain
from typing import Literal

from wattrun.errors import count, describe
from wattrun.report.render import render_report
from wattrun.spec.experiment import Experiment
from wattrun.steps.context import RunContext
from wattrun.steps.folders import RunFolders
from wattrun.steps.planning.shares import read_receipts
from wattrun.steps.summary.audit import audit_rows
from wattrun.steps.summary.billing import billed_vms
from wattrun.steps.summary.trials import best_trials, summarize_trial
from wattrun.store.layout import RunFolder
from wattrun.store.location import Credentials
from wattrun.store.records.accounts import EnergyAccount
from wattrun.store.records.groups import Attempt
from wattrun.store.records.plan import Plan
from wattrun.store.records.summary import AttemptSummary, Status, Summary
from wattrun.store.records.timeline import VmTimeline

log = logging.getLogger(__name__)

Ending = Literal["failed", "skipped"]


def finish_run(run: RunContext, error: str | None) -> Summary:
    """`error` is what went wrong in the earlier steps, if anything did."""
    folder = run.folder
    plan = folder.plan.read(Plan)
    blank = _blank(plan.experiment, plan.run_id, plan.date, plan.planned_at, "success", None)
    summary, timelines = (
        (_over_logs(blank, plan, folder), []) if plan.experiment.logs else _over_trials(blank, plan, run)
    )
    if problem := error or summary.error:
        summary = summary.but(status="failed", error=problem, best={})
    return _publish(summary, timelines, folder)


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
        return _publish(summary, [], RunFolders(experiment, key, credentials).fresh())
    except Exception as problem:
        log.warning("The summary could not be stored: %s", describe(problem))
        return summary


def _over_trials(blank: Summary, plan: Plan, run: RunContext) -> tuple[Summary, list[VmTimeline]]:
    from wattrun.energy.accounting.accounts import account

    folder, attempts = run.folder, run.attempts()
    receipts = read_receipts(folder, plan)
    accounts = account(plan.experiment, billed_vms(folder), [*chain(*receipts.values())], folder.samples)
    trials = [
        summarize_trial([one for one in plan.trials if one.name == name], receipts, accounts.trials, folder)
        for name in dict.fromkeys(trial.name for trial in plan.trials)
    ]
    for trial in plan.trials:
        folder.outputs(trial.key).remove_drafts()
    summary = blank.but(
        status="partial" if any(trial.rejected_rows for trial in trials) else "success",
        error=audit_rows(plan, receipts, folder),
        trials=trials,
        best=best_trials(trials),
        energy=accounts.energy,
        cost_usd=accounts.cost_usd,
        co2e_grams=accounts.co2e_grams,
        footprint=accounts.footprint,
        attempts=[_attempt(attempt) for attempt in attempts],
        warnings=plan.warnings + accounts.warnings,
    )
    return summary, accounts.timelines


def _over_logs(blank: Summary, plan: Plan, folder: RunFolder) -> Summary:
    from wattrun.energy.logs import summarize_logs

    totals = summarize_logs(plan.experiment, [folder.root.at(source.uri) for source in plan.logs], plan.date.year)
    nothing_read = "\n".join([f"None of {count(len(plan.logs), 'log')} could be read.", *totals.unreadable[:10]])
    return blank.but(
        status="partial" if totals.unreadable else "success",
        error=None if totals.logs else nothing_read,
        logs=totals.logs,
        energy=totals.energy,
        co2e_grams=totals.co2e_grams,
        footprint=totals.footprint,
        warnings=totals.unreadable + totals.warnings,
    )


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
        started=dt.datetime.fromtimestamp(started, dt.UTC),
        finished=dt.datetime.now(dt.UTC),
        settings=experiment.model_dump(mode="json"),
        status=status,
        error=error,
        energy=EnergyAccount(unknown_because="The run has no figures."),
    )


def _publish(summary: Summary, timelines: list[VmTimeline], folder: RunFolder) -> Summary:
    summary = summary.but(summary_uri=folder.summary.uri, report_uri=folder.report.uri)
    folder.report.write_bytes(render_report(summary, timelines).encode(), "text/html; charset=utf-8")
    (folder.store.history(summary.experiment) / f"{folder.root.parent.name}.{folder.root.name}.json").write(summary)
    folder.summary.write(summary)
    return summary
