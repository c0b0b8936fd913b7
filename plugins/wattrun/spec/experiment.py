"""The whole experiment file."""

import math
import os
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.energy import EnergySpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.spec.sections.pipeline import OutputSpec, TrackSpec
from wattrun.spec.sections.quality import ChooseSpec, EvaluateSpec
from wattrun.spec.values import Date, Section, Several, Use, shaped

MAX_TRIALS = 256


def default_store() -> str:
    return os.environ.get("WATTRUN_STORE") or str(Path.home() / ".wattrun")


class Experiment(Section):
    name: Annotated[str, shaped(r"[^\W_][-.\w]{0,99}", "up to 100 of A-Z, a-z, 0-9, - _ and ., as in reviews-v2")]
    """The DAG id, and the experiment's folder in the store."""
    description: str | None = None
    """Shown in Airflow beside the DAG."""
    schedule: str | None = None
    """A cron expression or a preset such as `@daily`, in UTC. Absent: manual runs only."""
    start_date: Date | None = None
    """The first date that the schedule covers."""
    model: ModelSpec | None = None
    data: DataSpec | None = None
    logs: Annotated[str | None, Use(path=True)] = None
    """In place of `model` and `data`: existing power logs to summarise, as a file, folder or glob."""
    inference: InferenceSpec = InferenceSpec()
    compute: ComputeSpec = ComputeSpec()
    energy: EnergySpec = EnergySpec()
    evaluate: EvaluateSpec | None = None
    choose: ChooseSpec = ChooseSpec()
    output: OutputSpec = OutputSpec()
    track: TrackSpec = TrackSpec()
    store: Annotated[str, Use(path=True)] = Field(default_factory=default_store, min_length=1)
    """A folder or `gs://` address for results. Absent: `$WATTRUN_STORE`, else `~/.wattrun`."""
    sweep: dict[str, Annotated[Several[Any], Field(min_length=1)]] = Field({})
    """Lists of values for `model.*` and `inference.*` settings. Every combination is a trial."""
    compare: dict[Annotated[str, Field(min_length=1, max_length=100)], dict[str, Any] | None] = Field({})
    """Named trials, each with its own `model.*`, `inference.*` and machine settings. Crossed with `sweep`."""
    repeats: Annotated[int, Use(form="Inference")] = Field(1, ge=1, le=20)
    """How many times each trial is measured. Two or more give a spread."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.logs and (self.model or self.data or self.sweep or self.compare):
            raise ValueError("logs stands in place of model, data and sweep; give one or the other")
        if not self.logs and not (self.model and self.data):
            raise ValueError(f"{'data' if self.model else 'model'} is required")
        if self.compute.backend == "gce" and not self.store.startswith("gs://"):
            raise ValueError("VMs cannot reach a local folder; with the gce backend, set store to gs://BUCKET/PATH")
        if (trials := math.prod(map(len, self.sweep.values())) * (len(self.compare) or 1)) > MAX_TRIALS:
            raise ValueError(f"the sweep has {trials:,} combinations, and the limit is {MAX_TRIALS}")
        if self.logs and (self.evaluate or self.output != OutputSpec()):
            raise ValueError("logs have no rows to evaluate or publish; remove evaluate and output")
        if self.output.incremental and (trials > 1 or self.repeats > 1):
            raise ValueError("output.incremental runs one trial once; remove it, or sweep, compare and repeats")
        if self.output.incremental and self.data and self.data.limit:
            raise ValueError("the sample of data.limit changes with every file; remove it, or output.incremental")
        if self.evaluate and self.evaluate.group and self.data and self.data.limit:
            raise ValueError("data.limit would leave rows out of each evaluate.group; remove one of them")
        if self.choose.least == "cost" and self.compute.backend == "local" and self.energy.usd_per_hour is None:
            raise ValueError("this machine has no list price; to choose by cost, set energy.usd_per_hour")
        return self

    def setting(self, dotted: str) -> Any:
        """None for a setting whose block is absent."""
        return reduce(lambda holder, name: holder and getattr(holder, name), dotted.split("."), self)

    @property
    def input_uri(self) -> str:
        """Where the data or the logs are, with any `{date}` still in place."""
        return self.data.uri if self.data else self.logs or ""
