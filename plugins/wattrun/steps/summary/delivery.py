"""Hand a run's results on: its rows to `output.uri`, and its summary to the store and to MLflow."""

import logging

from wattrun.errors import describe
from wattrun.report.mlflow import track
from wattrun.report.render import render_report
from wattrun.spec.experiment import Experiment
from wattrun.spec.values import for_date
from wattrun.store.layout import RunFolder
from wattrun.store.publishing import publish
from wattrun.store.records.plan import FileIndex, Plan
from wattrun.store.records.summary import EarlierTry, Summary
from wattrun.store.records.timeline import VmTimeline

log = logging.getLogger(__name__)


def deliver_rows(summary: Summary, experiment: Experiment, plan: Plan, folder: RunFolder) -> Summary:
    """Takes a green summary. It turns red if rows that should be published are not, since others wait for them."""
    if experiment.output.uri:
        chosen = summary.choice.trial if summary.choice else summary.trials[0].name
        if summary.choice and chosen is None:
            return summary.but(status="failed", error=f"Nothing was published. {summary.choice.reason}")
        trial = next(trial for trial in summary.trials if trial.name == chosen)
        outputs, destination = folder.root.at(trial.output_uri), for_date(experiment.output.uri, plan.date)
        try:
            parts = [outputs / name for name in outputs.names()]
            publish(parts, trial.rows + trial.reused_rows, folder.summary.uri, folder.root.at(destination))
        except Exception as error:
            return summary.but(status="failed", error=f"The rows could not be published. {describe(error)}")
        summary = summary.but(published_uri=destination)
    if plan.reuse:
        folder.store.reusable(experiment.name, plan.reuse.key).write(folder.files.read(FileIndex))
    return summary


def store_summary(summary: Summary, timelines: list[VmTimeline], folder: RunFolder, experiment: Experiment) -> Summary:
    run, number = folder.root.parent, int(folder.root.name)
    earlier = filter(None, (RunFolder(run / str(before)).summary.find(Summary) for before in range(1, number)))
    summary = summary.but(
        summary_uri=folder.summary.uri, report_uri=folder.report.uri, earlier_tries=[*map(_as_earlier, earlier)]
    )

    def write(summary: Summary) -> str:
        report = render_report(summary, timelines)
        folder.report.write_bytes(report.encode(), "text/html; charset=utf-8")
        (folder.store.history(summary.experiment) / f"{run.name}.{number}.json").write(summary)
        folder.summary.write(summary)
        return report

    report = write(summary)
    if experiment.track.mlflow and summary.status != "skipped":
        try:
            track(summary, report, experiment.track.mlflow)
        except Exception as error:  # The results are safe in the store.
            warning = f"The run could not be recorded in MLflow. {describe(error)[:300]}"
            write(summary := summary.but(warnings=[*summary.warnings, warning]))
    return summary


def _as_earlier(summary: Summary) -> EarlierTry:
    return EarlierTry(
        status=summary.status,
        started=summary.started,
        joules=summary.energy.joules,
        cost_usd=summary.cost_usd,
        co2e_grams=summary.co2e_grams,
        summary_uri=summary.summary_uri,
    )
