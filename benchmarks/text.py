"""MiniLM embeddings through `wattrun run`, beside fastembed and a plain loop."""

import tempfile
from pathlib import Path

from benchmarks import corpora
from benchmarks.harness import MINILM, Race, model_folder
from benchmarks.peers import loop, mean_pooled, tuned_fastembed
from tests.support.models import write_parquet

MAX_LENGTH, LOOP_ROWS = 256, 256


def main() -> None:
    for name, texts in {"short": corpora.short(8000), "mixed": corpora.mixed(4000)}.items():
        print(f"{name}: {len(texts):,} texts")
        with tempfile.TemporaryDirectory() as scratch:
            contest(Path(scratch), texts)


def contest(folder: Path, texts: list[str]) -> None:
    model, race = model_folder(MINILM), Race(folder, texts, "embedding")
    settings = {"model": MINILM, "data": str(write_parquet(folder / "texts.parquet", {"text": texts}))}
    exact, auto = (race.enter_wattrun(precision, **settings) for precision in ("fp32", "auto"))
    peer = race.enter("fastembed, tuned", tuned_fastembed(model, folder, MAX_LENGTH))
    plain = race.enter("batches of 32 in order", loop(model, MAX_LENGTH, mean_pooled, batch_rows=32), LOOP_ROWS)
    race.run((exact, peer), (exact, plain), (auto, peer))
    for name, found in race.answers.items():
        print(f"  worst cosine to {peer}: {(found * race.answers[peer][: len(found)]).sum(axis=1).min():.6f}  {name}")
