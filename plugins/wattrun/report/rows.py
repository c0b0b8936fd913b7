"""Summaries as flat rows, the same in the UI, on the command line, in CSV and in a DataFrame."""

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

from wattrun.report.trials import basis, leading_trial
from wattrun.store.records.summary import Summary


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
    trial: str | None
    rows: int | None
    rejected_rows: int | None
    rows_per_second: float | None
    joules_per_1k_rows: float | None
    measured_share: float | None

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
    leader = leading_trial(summary)
    fields = {
        **dict.fromkeys(RunRow._fields),
        **(vars(leader) if leader else {}),
        **vars(summary.energy),
        **vars(summary),
        "trial": leader.name if leader else None,
        "seconds": (summary.finished - summary.started).total_seconds(),
    }
    return RunRow._make(fields[name] for name in RunRow._fields)


def trial_rows(summary: Summary) -> list[TrialRow]:
    trials = ({**vars(summary), **vars(trial), "trial": trial.name} for trial in summary.trials)
    return [TrialRow._make(fields[name] for name in TrialRow._fields) for fields in trials]


def records(summaries: Iterable[Summary], trials: bool = False) -> list[dict[str, Any]]:
    """A dictionary for each run, or for each trial."""
    if trials:
        return [row._asdict() for summary in summaries for row in trial_rows(summary)]
    return [run_row(summary)._asdict() for summary in summaries]
