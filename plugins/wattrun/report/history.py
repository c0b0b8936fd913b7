"""Every run that a store has kept."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from wattrun.errors import InputError, near_miss
from wattrun.report.rows import RunRow, TrialRow, records
from wattrun.spec.experiment import default_store
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.summary import Summary

if TYPE_CHECKING:
    import pandas as pd


def history(
    experiment: str | None = None, *, store: str | os.PathLike[str] | None = None, trials: bool = False
) -> pd.DataFrame:
    """A row for each run, or for each trial, oldest first. An unknown figure is NaN."""
    return as_frame(stored_summaries(experiment, store), trials)


def as_frame(summaries: Iterable[Summary], trials: bool = False) -> pd.DataFrame:
    import pandas as pd

    row = TrialRow if trials else RunRow
    frame = pd.DataFrame(found) if (found := records(summaries, trials)) else pd.DataFrame(columns=row._fields)
    figures = {name: "float64" for name, kind in row.__annotations__.items() if kind == float | None}
    return frame.astype(figures | {"date": "datetime64[s]", "started": "datetime64[us, UTC]"})


def open_store(store: str | os.PathLike[str] | None) -> Store:
    """A store that the user names must exist. The default one need not."""
    root = Location(os.fspath(store or default_store()))
    if root.is_local:
        root = root.at(str(Path(root.uri).expanduser().absolute()))
    if store and not root.exists():
        raise InputError(f"There is no store at {root.uri}. Give the folder or gs:// address of an experiment's store.")
    return Store(root)


def stored_summaries(experiment: str | None = None, store: str | os.PathLike[str] | None = None) -> list[Summary]:
    """The summaries of one experiment, or of all, oldest first."""
    kept = open_store(store)
    names = kept.experiments()
    if experiment and experiment not in names:
        hint = near_miss(experiment, names) or " If it uses another store, name that one."
        raise InputError(f"{kept.root.uri} holds no runs of {experiment}.{hint}")
    folders = [kept.history(name) for name in names if experiment in (name, None)]
    summaries = [summary for folder in folders if folder.exists() for summary in folder.read_all(Summary)]
    return sorted(summaries, key=lambda summary: (summary.started, summary.finished))
