"""A run's result, the same in XCom and in the store. What is unknown is None, with a reason, and never 0."""

import datetime as dt
from typing import Any, Literal

from wattrun.store.records.accounts import EnergyAccount, Footprint
from wattrun.store.records.base import Record, Value
from wattrun.store.records.logs import LogSummary

Status = Literal["success", "partial", "failed", "skipped"]
"""`partial`: finished, with rejected rows within the allowance, or with logs that could not be read."""


class Spread(Value):
    """The range of a figure over a trial's repeats."""

    low: float
    high: float


class TrialSummary(Value):
    """One combination of settings. With repeats, time, energy and cost are those of the mean pass."""

    name: str
    params: dict[str, Any]
    rows: int
    rejected_rows: int
    truncated_rows: int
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
    trials: list[TrialSummary] = []
    best: dict[Literal["least_energy", "fastest", "cheapest"], Winner] = {}
    """Empty unless several trials finished."""
    energy: EnergyAccount
    cost_usd: float | None = None
    co2e_grams: float | None = None
    footprint: Footprint | None = None
    """How cost and carbon were worked out, or why they are unknown."""
    attempts: list[AttemptSummary] = []
    logs: list[LogSummary] = []
    """For an experiment over past logs: each log, as `wattrun energy --json` gives it."""
    warnings: list[str] = []
