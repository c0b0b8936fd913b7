"""A small MLP over ten million rows, Parquet to Parquet, beside a pandas loop."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import psutil

from benchmarks.harness import compare, finish_wattrun, race, start_wattrun
from tests.support.models import tabular_model, write_table

ROWS, FEATURES, HIDDEN, BATCH = 10_000_000, 32, 64, 4096
COLUMNS = [f"f{index}" for index in range(FEATURES)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = tabular_model(folder / "model", FEATURES, HIDDEN)
        data = write_table(folder / "large.parquet", ROWS, FEATURES)
        os.sync()  # Or the kernel writes the input to disk in the middle of the first rounds.
        outputs = [folder / "pandas.parquet"]

        def ours() -> float:
            trial = finish_wattrun(start(folder, model, data))
            outputs.append(trial["output_uri"])
            return trial["rows_per_second"]

        loop, converted = "pandas loop", "pandas, one to_numpy, then a loop"
        entrants = {
            "wattrun": ours,
            loop: partial(pandas_loop, model, data, outputs[0], convert_once=False),
            converted: partial(pandas_loop, model, data, outputs[0], convert_once=True),
        }
        print(f"{ROWS:,} rows of {FEATURES} floats")
        rates = race(entrants, "rows/s", rounds=5)
        compare(rates, "wattrun", loop)
        compare(rates, "wattrun", converted)
        theirs, found = (pd.read_parquet(path) for path in (outputs[0], outputs[-1]))
        print(f"  largest difference between the outputs: {(theirs - found).abs().max().max():.1g}")

        small = write_table(folder / "small.parquet", ROWS // 10, FEATURES)
        low, high = (worker_peak(folder, model, path) for path in (small, data))
        print(
            f"  worker's peak memory: {low:.0f} MiB for a tenth of the rows, {high:.0f} MiB for all: {high / low:.2f}x"
        )


def start(folder: Path, model: Path, data: Path):
    return start_wattrun(
        folder, model={"uri": str(model), "task": "tabular"}, data={"uri": str(data), "id": "id", "columns": COLUMNS}
    )


def pandas_loop(model: Path, data: Path, output: Path, *, convert_once: bool = True, read=pd.read_parquet) -> float:
    session = onnxruntime.InferenceSession(model)
    started = time.perf_counter()
    frame = read(data)
    features = frame[COLUMNS].to_numpy(np.float32) if convert_once else frame[COLUMNS].iloc
    batches = (np.asarray(features[first : first + BATCH]) for first in range(0, len(frame), BATCH))
    answers = np.concatenate([session.run(None, {"x": batch})[0] for batch in batches])
    pd.DataFrame({"id": frame["id"], "y": answers[:, 0]}).to_parquet(output)
    return len(frame) / (time.perf_counter() - started)


def worker_peak(folder: Path, model: Path, data: Path) -> float:
    """The worker's resident memory in MiB, sampled every few milliseconds. This run is not timed."""
    peak, workers = 0, []
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(finish_wattrun, start(folder, model, data))
        while not run.done():
            time.sleep(0.003)
            workers = workers or [
                process
                for process in psutil.process_iter(["cmdline"])
                if all(word in " ".join(process.info["cmdline"] or []) for word in ("wattrun.worker", str(folder)))
            ]
            with suppress(psutil.NoSuchProcess):
                peak = max([peak, *(worker.memory_info().rss for worker in workers)])
    run.result()
    return peak / 2**20
