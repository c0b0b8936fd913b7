"""A 1 GB CSV file from file to output, beside pandas; and how planning grows with a table's width."""

import datetime as dt
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import compare, finish_wattrun, race
from benchmarks.tabular import FEATURES, HIDDEN, pandas_loop, start
from tests.support.models import tabular_model, write_table
from wattrun.spec.experiment import Experiment
from wattrun.steps.planning.plan import plan_run

ROWS, WIDE_ROWS = 2_850_000, 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        large_csv(Path(scratch))
        for width in (1000, 2000, 4000, 8000):
            wide_table(Path(scratch), width)


def as_csv(parquet: Path) -> Path:
    pyarrow.csv.write_csv(pq.read_table(parquet), file := parquet.with_suffix(".csv"))
    return file


def large_csv(folder: Path) -> None:
    model = tabular_model(folder / "model", FEATURES, HIDDEN)
    data = as_csv(write_table(folder / "large.parquet", ROWS, FEATURES))
    os.sync()

    def ours() -> float:
        shutil.rmtree(folder / "store", ignore_errors=True)  # It would keep its Parquet copy.
        started = time.perf_counter()
        finish_wattrun(start(folder, model, data))
        return ROWS / (time.perf_counter() - started)

    print(f"{ROWS:,} rows, {data.stat().st_size / 1e9:.2f} GB")
    whole, peer = "wattrun, the whole command", "pandas with the pyarrow engine, and a loop"
    theirs = partial(pandas_loop, model, data, folder / "out.parquet", read=partial(pd.read_csv, engine="pyarrow"))
    compare(race({whole: ours, peer: theirs}, "rows/s"), whole, peer)


def wide_table(folder: Path, width: int) -> None:
    model = {"uri": str(tabular_model(folder / str(width), width)), "task": "tabular"}
    parquet, seconds = write_table(folder / f"{width}.parquet", WIDE_ROWS, width), []
    for file in (parquet, as_csv(parquet)):
        data = {"uri": str(file), "columns": [f"f{index}" for index in range(width)]}
        experiment = Experiment(name="wide", model=model, data=data, store=str(folder / "store"))
        started = time.perf_counter()
        plan_run(experiment, file.name, f"{width}-{file.suffix[1:]}", dt.date.min, None)
        seconds.append(time.perf_counter() - started)
    print(f"Planning {width:,} columns: {seconds[0]:.2f} s from Parquet, {seconds[1]:.2f} s from CSV", flush=True)
