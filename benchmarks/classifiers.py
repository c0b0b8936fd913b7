"""A classifier and a reranker in fp32, beside a length-sorted onnxruntime loop at the best of its settings."""

import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks import corpora
from benchmarks.harness import Race, model_folder
from benchmarks.peers import Answer, loop
from tests.support.models import write_parquet
from wattrun.compute.cores import usable_cores

DISTILBERT = "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RERANKER = "hf://cross-encoder/ms-marco-MiniLM-L6-v2"
MAX_LENGTH = 512
ROWS = 4000
"""Enough for `plan` to rewrite the graph, which does not repay its time in a small job."""


def main() -> None:
    pairs = {"query": corpora.short(ROWS), "passage": corpora.mixed(ROWS)}
    for uri, task, columns, finish in [
        (DISTILBERT, "text-classification", {"text": corpora.mixed(ROWS)}, lambda logits, _: softmax(logits, 1).max(1)),
        (RERANKER, "rerank", pairs, lambda logits, _: logits[:, 0]),
    ]:
        rows = list(zip(*columns.values(), strict=True)) if len(columns) > 1 else columns["text"]
        print(f"{uri}: {len(rows):,} rows")
        with tempfile.TemporaryDirectory() as scratch:
            model, race = model_folder(uri, task), Race(Path(scratch), rows, "score")
            data = {"uri": str(write_parquet(Path(scratch, "t.parquet"), columns)), "columns": list(columns)}
            ours = race.enter_wattrun("fp32", model={"uri": str(model), "task": task}, data=data)
            peer = race.enter(*best_loop(model, finish, rows[:300]))
            race.run((ours, peer), rounds=1)
            print(f"  largest difference in score: {np.abs(race.answers[ours] - race.answers[peer]).max():.1g}")


def best_loop(model: Path, finish: Any, rows: list[Any]) -> tuple[str, Answer]:
    def seconds(name: str) -> float:
        loops[name](rows[:8])
        started = time.perf_counter()
        loops[name](rows)
        return time.perf_counter() - started

    loops = {
        f"sorted loop, {tokens} tokens, {callers} caller(s)": loop(
            model, MAX_LENGTH, finish, batch_tokens=tokens, callers=callers
        )
        for tokens, callers in product((256, 512, 1024), {1, usable_cores()})
    }
    return (best := min(loops, key=seconds)), loops[best]
