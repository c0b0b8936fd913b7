"""Each task through the DAG, the command line and Python, on 16 rows and on about ten seconds' worth."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import wattrun
from benchmarks import corpora
from benchmarks.classifiers import DISTILBERT, RERANKER
from benchmarks.harness import MINILM, model_folder
from benchmarks.images import RESNET
from tests.support.airflow import Airflow
from tests.support.experiments import run_summary, write_experiment
from tests.support.models import make_features, tabular_model, write_parquet, write_table

SMALL = 16


def experiments(home: Path) -> Iterator[tuple[dict[str, Any], int]]:
    def texts(*names: str) -> Callable[[Path, int], dict[str, Any]]:
        def write(path: Path, rows: int) -> dict[str, Any]:
            columns = dict(zip(names, (corpora.mixed(rows), corpora.short(rows)), strict=False))
            return {"uri": str(write_parquet(path.with_suffix(".parquet"), columns)), "columns": list(names)}

        return write

    def photos(path: Path, rows: int) -> dict[str, Any]:
        return {"uri": str(corpora.photos(path, rows)[0].parent)}

    def table(path: Path, rows: int) -> dict[str, Any]:
        file = write_table(path.with_suffix(".parquet"), rows, 32)
        return {"uri": str(file), "id": "id", "columns": [f"f{index}" for index in range(32)]}

    def array(path: Path, rows: int) -> dict[str, Any]:
        np.save(file := path.with_suffix(".npy"), make_features(rows, 32))
        return {"uri": str(file)}

    mlp = str(tabular_model(home / "mlp", 32, 64))
    for task, uri, write, large in [
        ("text-embedding", MINILM, texts("text"), 2500),
        ("text-similarity", MINILM, texts("first", "second"), 1500),
        ("text-classification", DISTILBERT, texts("text"), 800),
        ("rerank", RERANKER, texts("passage", "query"), 2000),
        ("image-classification", RESNET, photos, 250),
        ("image-embedding", "hf://facebook/dinov2-small", photos, 200),
        ("tabular", mlp, table, 5_000_000),
        ("tensors", mlp, array, 5_000_000),
    ]:
        model = {"uri": str(model_folder(uri, task)) if uri != mlp else uri, "task": task}
        for rows in (SMALL, large):
            name = f"{task}-{rows}"
            yield {"name": name, "model": model, "data": write(home / name, rows), "store": str(home / "store")}, rows


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        airflow, table = Airflow(home), {}
        for settings, rows in experiments(home):
            airflow.add_experiment(**settings)
            file = write_experiment(home, settings)
            if rows == SMALL:
                wattrun.run(file)  # Puts the model in the store.
            started = time.perf_counter()
            inference = wattrun.run(file).summary.trials[0].seconds
            table[settings["name"]] = [inference, time.perf_counter() - started, seconds(run_summary, file)]
        print(f"{'Task and rows':<30}{'Inference':>10}{'Python':>10}{'Command':>10}{'DAG':>10}")
        with airflow:
            for name, figures in table.items():
                airflow.wait_for_dag(name)
                figures.append(seconds(lambda name: airflow.trigger(name).wait() == "success" or sys.exit(name), name))
                print(f"{name:<30}" + "".join(f"{figure:>8.1f} s" for figure in figures), flush=True)
