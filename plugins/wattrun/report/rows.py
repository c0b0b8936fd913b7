"""Summaries as flat rows, the same in the UI, on the command line, in CSV and in a DataFrame."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

from wattrun.report.trials import basis, leading_trial
from wattrun.store.records.summary import Summary

_OF_THE_LEADER = {"rows", "rejected_rows", "rows_per_second", "joules_per_1k_rows", "measured_share"}


class RunRow(NamedTuple):
    """`trial` and the fields after it are the leading trial's; those before it cover the whole run."""

    experiment: str
    run_id: str
    status: str
    date: dt.date | None
    started: dt.datetime
    seconds: float
    joules: float | None
    measured_joules: float | None
    estimated_joules: float | None
    cost_usd: float | None
    co2e_grams: float | None
    error: str | None
    report_uri: str | None
    trial: str | None = None
    rows: int | None = None
    rejected_rows: int | None = None
    rows_per_second: float | None = None
    joules_per_1k_rows: float | None = None
    measured_share: float | None = None

    @property
    def basis(self) -> str | None:
        """Whether the run's `joules` were measured or estimated."""
        return basis((self.measured_joules or 0) / self.joules) if self.joules else None


class TrialRow(NamedTuple):
    """Holds none of the run's totals, which a sum over its trials would count several times."""

    experiment: str
    run_id: str
    status: str
    date: dt.date | None
    started: dt.datetime
    trial: str
    provider: str | None
    precision: str | None
    repeats: int
    rows: int
    rejected_rows: int
    seconds: float | None
    rows_per_second: float | None
    joules: float | None
    joules_per_1k_rows: float | None
    measured_share: float | None
    cost_usd: float | None
    output_uri: str


def run_row(summary: Summary) -> RunRow:
    leader, energy = leading_trial(summary), summary.energy
    run = RunRow(
        *_identity(summary),
        seconds=(summary.finished - summary.started).total_seconds(),
        joules=energy.joules,
        measured_joules=energy.measured_joules,
        estimated_joules=energy.estimated_joules,
        cost_usd=summary.cost_usd,
        co2e_grams=summary.co2e_grams,
        error=summary.error,
        report_uri=summary.report_uri,
    )
    return run._replace(trial=leader.name, **leader.model_dump(include=_OF_THE_LEADER)) if leader else run


def trial_rows(summary: Summary) -> list[TrialRow]:
    columns = set(TrialRow._fields) - {"status"}
    return [TrialRow(*_identity(summary), trial.name, **trial.model_dump(include=columns)) for trial in summary.trials]


def _identity(summary: Summary) -> tuple[str, str, str, dt.date | None, dt.datetime]:
    return summary.experiment, summary.run_id, summary.status, summary.date, summary.started


def records(summaries: Iterable[Summary], trials: bool = False) -> list[dict[str, Any]]:
    """A dictionary for each run, or for each trial."""
    if trials:
        return [row._asdict() for summary in summaries for row in trial_rows(summary)]
    return [run_row(summary)._asdict() for summary in summaries]
