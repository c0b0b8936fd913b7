"""Summaries as flat rows, the same in the UI, on the command line, in CSV and in a DataFrame."""

import datetime as dt
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from wattrun.report.csv_export import to_csv
from wattrun.report.wording import basis, leading_trial
from wattrun.store.records.summary import Summary, TrialSummary


class RunRow(NamedTuple):
    """One try of a run. `trial` and the fields after it are the leading trial's; those before it cover all."""

    experiment: str
    run_id: str
    status: str
    date: dt.date | None
    started: dt.datetime
    seconds: float | None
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
    reused_rows: int | None = None

    @property
    def ran(self) -> bool:
        """False for a run that ended in `plan`."""
        return self.seconds is not None

    @property
    def finished(self) -> bool:
        return self.status in ("success", "partial")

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
    trial_status: str
    error: str | None
    eligible: bool | None
    chosen: bool
    machine_type: str | None
    reused_rows: int
    truncated_rows: float | None
    worst_error: float | None
    metric: str | None = None
    quality: float | None = None
    quality_low: float | None = None
    quality_high: float | None = None
    baseline: str | None = None
    equal_labels: float | None = None
    mean_error: float | None = None
    outlier_rows: float | None = None


class Total(NamedTuple):
    value: float | None
    unknown: int
    """How many runs it leaves out, for want of a figure."""


def run_row(summary: Summary) -> RunRow:
    leader, energy = leading_trial(summary), summary.energy
    ran = summary.trials or summary.logs or summary.attempts or energy.joules is not None
    run = RunRow(
        *_identity(summary),
        seconds=(summary.finished - summary.started).total_seconds() if ran else None,
        joules=energy.joules,
        measured_joules=energy.measured_joules,
        estimated_joules=energy.estimated_joules,
        cost_usd=summary.cost_usd,
        co2e_grams=summary.co2e_grams,
        error=summary.error,
        report_uri=summary.report_uri,
    )
    return run._replace(trial=leader.name, **leader.model_dump(include={*RunRow._field_defaults})) if leader else run


def trial_row(summary: Summary, trial: TrialSummary) -> TrialRow:
    row = TrialRow(
        *_identity(summary),
        trial.name,
        trial_status=trial.status,
        chosen=summary.choice is not None and summary.choice.trial == trial.name,
        **trial.model_dump(include={*TrialRow._fields} - {"status", "quality"}),
    )
    if found := trial.quality:
        row = row._replace(metric=found.metric, quality=found.value, quality_low=found.low, quality_high=found.high)
    # Its worst error is over all rows, where the trial's own is over a sample.
    return row._replace(**trial.agreement.model_dump(exclude={"rows"})) if trial.agreement else row


def records(summaries: Iterable[Summary], trials: bool = False) -> list[dict[str, Any]]:
    """A dictionary for each run, or for each trial. A trial's also has its parameters, by their dotted names."""
    if trials:
        return [trial_row(run, trial)._asdict() | trial.params for run in summaries for trial in run.trials]
    return [run_row(summary)._asdict() for summary in summaries]


def as_csv(summaries: Iterable[Summary], trials: bool = False) -> str:
    return to_csv(to_jsonable_python(records(summaries, trials)), (TrialRow if trials else RunRow)._fields)


def total(rows: Sequence[RunRow], field: str) -> Total:
    values = [getattr(row, field) for row in rows if row.ran]
    known = [value for value in values if value is not None]
    return Total(sum(known) if known else None, len(values) - len(known))


def _identity(summary: Summary) -> tuple[str, str, str, dt.date | None, dt.datetime]:
    return summary.experiment, summary.run_id, summary.status, summary.date, summary.started
