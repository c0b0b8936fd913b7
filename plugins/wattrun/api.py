"""Run an experiment from Python."""

import datetime as dt
import hashlib
import html
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.errors import InputError, WattrunError, near_miss
from wattrun.report.history import as_frame
from wattrun.report.terminal import summary_text
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import from_settings, load_experiment, with_overrides
from wattrun.spec.values import parse_date, yesterday
from wattrun.steps.driver import INTERRUPTED
from wattrun.steps.experiment import run_experiment
from wattrun.steps.naming import new_run_id
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.summary import Summary


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. In a notebook it shows as its report."""

    summary: Summary

    @property
    def trials(self) -> pd.DataFrame:
        return as_frame([self.summary], trials=True)

    def output(self, trial: str | None = None) -> pd.DataFrame:
        """The rows of the chosen trial, or of the one that is named."""
        summary, trials = self.summary, {one.name: one for one in self.summary.trials}
        name = trial or (next(iter(trials)) if len(trials) == 1 else summary.choice and summary.choice.trial)
        if not isinstance(name, str) or name not in trials:
            problem = f"There is no trial {trial}.{near_miss(trial, trials)}" if trial else "No trial was chosen."
            raise InputError(summary.error or f"{problem} Name one of {', '.join(map(repr, trials))}.")
        if error := trials[name].error or summary.error:
            raise WattrunError(f"The output of {name} is not whole. {error}")
        folder = Location(trials[name].output_uri)
        frame: pd.DataFrame = pq.read_table(folder.uri.removeprefix("gs://"), filesystem=folder.fs).to_pandas()
        return frame

    def __repr__(self) -> str:
        return summary_text(self.summary)

    def _repr_html_(self) -> str | None:
        """In a frame, so that the report's style stays out of the notebook's."""
        if not self.summary.report_uri:
            return None
        page = html.escape(Location(self.summary.report_uri).read_bytes().decode())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 720px; border: 0"></iframe>'


class RunFailedError(WattrunError):
    """The run ended red. `result` has what it spent."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.summary.error}\nThe run's id is {result.summary.run_id!r}.")
        self.result = result


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: pd.DataFrame | str | os.PathLike[str] | None = None,
    date: dt.date | str | None = None,
    run_id: str | None = None,
    **settings: Any,
) -> Result:
    """Run an experiment's file, or a dict of the same shape. Further keywords are settings, by their short names.

    Raises InputError for bad input, and RunFailedError for a red run, which the same `run_id` resumes.
    """
    if data is not None:
        settings["data_uri"] = "frame.parquet" if isinstance(data, pd.DataFrame) else data
    if isinstance(experiment, Mapping):
        loaded = from_settings(experiment, Path.cwd(), overrides=settings)
    else:
        loaded = load_experiment(Path(experiment), settings)
    if isinstance(data, pd.DataFrame):
        loaded = with_overrides(loaded, {"data.uri": _stored(data, loaded).uri}, Path.cwd())
    try:
        day = parse_date(date) if date else yesterday()
    except ValueError as error:
        raise InputError(f"date cannot be {date!r}: {error}.") from None
    result = Result(run_experiment(loaded, run_id or new_run_id(), day, lambda done, total: None))
    if INTERRUPTED in (result.summary.error or ""):
        raise KeyboardInterrupt(str(RunFailedError(result)))
    if result.summary.status == "failed":
        raise RunFailedError(result)
    return result


def _stored(frame: pd.DataFrame, experiment: Experiment) -> Location:
    """Under a name that its content decides, so that the same frame resumes. Only a named index is a column."""
    content = io.BytesIO()
    try:
        pq.write_table(pa.Table.from_pandas(frame, preserve_index=any(frame.index.names)), content)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"data cannot be saved as a table: {error}. Give each column one type and name.") from None
    store = Store(Location(experiment.store))
    store.root.check_reachable()
    file = store.frames / hashlib.sha256(content.getbuffer()).hexdigest()[:32] / "frame.parquet"
    if not file.exists():
        file.write_bytes(content.getvalue(), "application/octet-stream")
    return file
