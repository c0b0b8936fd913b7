"""Score ten million rows with each metric, from Parquet files to the interval."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.quality.grading import read_graded
from wattrun.quality.intervals import estimate, interval
from wattrun.quality.metrics import load_metric
from wattrun.spec.sections.quality import METRICS
from wattrun.store.location import Location
from wattrun.store.records.plan import Grading

FILES, ROWS = 40, 250_000
CLASSES = {"classes": ["no", "yes"], "truths": {"no": 0, "yes": 1}}


def write(folder: Path) -> None:
    random, names = np.random.default_rng(0), pa.array(["no", "yes"])
    for number in range(FILES):
        truth, noise = random.random((2, ROWS))
        label, gold = (names.take((value > 0.5) * 1) for value in (truth + (noise - 0.5) / 2, truth))
        pq.write_table(pa.table({"expected": gold, "label": label, "score": noise}), folder / f"classes{number}")
        numbers = {"expected": truth, "score": truth + noise}
        pq.write_table(pa.table(numbers), folder / f"numbers{number}")
        pq.write_table(
            pa.table(numbers | {"group": (np.arange(ROWS) + number * ROWS) // 50}), folder / f"ranks{number}"
        )


def score(folder: Path, name: str) -> str:
    started, metric = time.perf_counter(), load_metric(name, Location)
    kind, grading = {
        "labels": ("classes", {"answer": "label", **CLASSES}),
        "odds": ("classes", {"answer": "score", "winner": "label", **CLASSES}),
        "numbers": ("ranks" if metric.by_group else "numbers", {"answer": "score"}),
    }[metric.judges]
    tables = map(pq.read_table, folder.glob(f"{kind}*"))
    one = estimate(metric, *read_graded(Grading(metric=name, **grading), tables))
    low, high = interval(metric, one)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        f"{name:<9} {one.value:.4f} ({low:.4f} to {high:.4f})  {time.perf_counter() - started:5.1f} s  {peak:5.0f} MB"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(write, Path(folder)).result()
        for name in METRICS:
            print(pool.submit(score, Path(folder), name).result(), flush=True)
