"""A run's result, the same in XCom and in the store. What is unknown is None, with a reason, and never 0."""

import datetime as dt
from typing import Any, Literal

from wattrun.store.records.accounts import EnergyAccount, Footprint
from wattrun.store.records.base import Record, Value
from wattrun.store.records.logs import LogSummary

Status = Literal["success", "partial", "failed", "skipped"]
"""`partial`: finished, with rejected rows within the allowance, a failed trial in a sweep, or unreadable logs."""


class Spread(Value):
    """The range of a figure over a trial's repeats."""

    low: float
    high: float


class Quality(Value):
    """A metric against the labels, with its 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    rows: int
    higher_is_better: bool = True


class Agreement(Value):
    """How far a trial's answers are from the baseline's, over all rows."""

    baseline: str
    rows: int
    equal_labels: float | None = None
    """The share of rows, where the answers have labels."""
    mean_error: float | None
    worst_error: float | None
    """Errors are as `inference.tolerance` means them, and None where the answers have different shapes."""
    outlier_rows: int
    """Those past the tolerance."""


class TrialSummary(Value):
    """One combination of settings. With repeats, time, energy and cost are those of the mean pass."""

    name: str
    params: dict[str, Any]
    status: Literal["ok", "out_of_tolerance", "failed"] = "ok"
    error: str | None = None
    eligible: bool | None = None
    """Whether it is good enough to be chosen. None where quality was not compared."""
    machine_type: str | None = None
    quality: Quality | None = None
    agreement: Agreement | None = None
    resolved: dict[str, Any] = {}
    """What `plan` settled, and the libraries that ran it."""
    rows: int
    """Computed in this run. Every rate and figure for 1,000 rows is over these."""
    reused_rows: int = 0
    rejected_rows: int
    truncated_rows: int | None
    seconds: float | None
    """Wall time during which some worker was running this trial's shards."""
    rows_per_second: float | None
    provider: str | None
    precision: str | None
    batch_limit: str | None = None
    """What bounded a batch, such as `512 tokens`: what `batch_size: auto` came to."""
    worst_error: float | None
    notes: list[str] = []
    """How the precision was chosen."""
    joules: float | None
    """The inference phase only."""
    joules_per_1k_rows: float | None
    measured_share: float | None
    """The part of `joules` that came from a sensor, from 0 to 1."""
    coverage: float | None
    """The part of the trial's time for which there are samples, from 0 to 1."""
    cost_usd: float | None
    repeats: int
    spread: dict[str, Spread] = {}
    """By field: `rows_per_second`, `joules_per_1k_rows` and `cost_usd`. Empty without repeats."""
    latency: dict[str, float] | None = None
    """With `request_rate`: percentiles in milliseconds, the achieved rate and batch sizes."""
    output_uri: str
    rejects_uri: str | None


class Winner(Value):
    trial: str
    within_noise_of: list[str] | None
    """Trials that cannot be told apart from it. None when there were no repeats to judge by."""


class Choice(Value):
    trial: str | None
    """None if no trial qualifies."""
    reason: str
    """The sentence that opens every view of the run."""


class EarlierTry(Value):
    """What the run spent before it was started afresh. Each such try has a summary of its own."""

    status: Status
    started: dt.datetime
    joules: float | None
    cost_usd: float | None
    co2e_grams: float | None
    summary_uri: str | None


class MachineSummary(Value):
    """The whole job on one of the machines that are compared, boot included."""

    trials: list[str]
    machine_type: str | None
    error: str | None
    seconds: float | None
    joules: float | None
    cost_usd: float | None


class AttemptSummary(Value):
    zone: str
    machine_type: str
    outcome: str
    code: str | None
    message: str | None
    seconds: float


class Summary(Record):
    experiment: str
    run_id: str
    status: Status
    error: str | None = None
    """Why it failed or was skipped."""
    date: dt.date | None = None
    started: dt.datetime
    finished: dt.datetime
    settings: dict[str, Any]
    summary_uri: str | None = None
    report_uri: str | None = None
    published_uri: str | None = None
    choice: Choice | None = None
    """None unless several trials were run and their quality could be compared."""
    trials: list[TrialSummary] = []
    best: dict[Literal["least_energy", "fastest", "cheapest"], Winner] = {}
    """Empty unless several trials finished."""
    energy: EnergyAccount
    cost_usd: float | None = None
    co2e_grams: float | None = None
    footprint: Footprint | None = None
    """How cost and carbon were worked out, or why they are unknown."""
    machines: list[MachineSummary] = []
    attempts: list[AttemptSummary] = []
    earlier_tries: list[EarlierTry] = []
    logs: list[LogSummary] = []
    """For an experiment over past logs: each log, as `wattrun energy --json` gives it."""
    warnings: list[str] = []
