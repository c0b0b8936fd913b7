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


class Grading(Value):
    """How a trial's output is scored against the labels."""

    metric: str
    answer: str
    """The output column that is judged."""
    classes: list[str] = []
    truths: dict[str, int] = {}
    """The class that each label stands for, by the label's text. Empty where labels are numbers."""
    winner: str | None = None
    """For two classes: the column that names the class whose probability `answer` is."""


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
    grading: Grading | None = None


class Reuse(Value):
    """What an incremental run took over from the last green one."""

    key: str
    """Stands for the model and settings."""
    rows: int
    rejected_rows: int


class FileShards(Value):
    source: Source
    rows: int
    shards: list[int]


class FileIndex(Record):
    """Which of a run's output files hold each input file's rows."""

    folder: str
    trial: str
    files: list[FileShards]


class Plan(Record):
    experiment: Experiment
    comparison: Experiment | None = None
    """The whole experiment, when it compares machines and `experiment` is one machine's part of it."""
    run_id: str
    date: dt.date
    planned_at: float
    code_hash: str = ""
    trials: list[Trial] = []
    reading: Reading = Reading()
    shards: int = 0
    """With those that were reused."""
    reuse: Reuse | None = None
    slot_rows: list[int] = []
    """The rows of each slot's share, in one trial."""
    sample: list[Shard] = []
    """The shards from which every worker draws the same rows for warming up and tuning."""
    logs: list[Source] = []
    warnings: list[str] = []
