"""What `plan` freezes, so that every later step and every worker sees the same run."""

import datetime as dt
from typing import Any

from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.matching import Source
from wattrun.store.records.base import Record, Value
from wattrun.store.records.results import Preparation
from wattrun.store.records.shards import Reading, Shard


class Trial(Value):
    """One pass over the data with one combination of settings."""

    name: str
    """For people. Repeats of a combination share it."""
    key: str
    """Unique in the run, and safe in a path."""
    repeat: int = 1
    params: dict[str, Any]
    model: ModelSpec
    inference: InferenceSpec
    model_hash: str
    model_files: list[str]
    prepared: Preparation = Preparation()


class Plan(Record):
    experiment: Experiment
    run_id: str
    date: dt.date
    planned_at: float
    code_hash: str = ""
    trials: list[Trial] = []
    reading: Reading = Reading()
    shards: int = 0
    slot_rows: list[int] = []
    """The rows of each slot's share, in one trial."""
    sample: list[Shard] = []
    """The shards from which every worker draws the same rows for warming up and tuning."""
    logs: list[Source] = []
    warnings: list[str] = []
