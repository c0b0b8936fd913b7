"""MiniLM on this machine's GPU, beside a plain CUDA loop and fastembed. It needs the gpu extra."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks import corpora
from benchmarks.harness import MINILM, Race, model_folder
from benchmarks.peers import fastembed, loop, mean_pooled
from tests.support.models import write_parquet
from wattrun.energy.meters import visible_gpus
from wattrun.inference.providers import Cuda

MAX_LENGTH, COPIES = 256, 20


def main() -> None:
    if Cuda.name not in onnxruntime.get_available_providers() or not visible_gpus():
        print("This needs an NVIDIA GPU, and onnxruntime-gpu in place of onnxruntime. Nothing was measured.")
        return
    onnxruntime.preload_dlls()
    contest([f"{text} {copy}" for copy in range(COPIES) for text in corpora.mixed(10_000)], Cuda.name)


def contest(texts: list[str], provider: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), model_folder(MINILM)
        race = Race(folder, texts, "embedding")
        settings = {"model": MINILM, "data": str(write_parquet(folder / "texts.parquet", {"text": texts}))}
        ours = [race.enter_wattrun(precision, **settings) for precision in ("fp32", "auto")]
        embedder = fastembed(model, folder, MAX_LENGTH, providers=[provider])
        plain = loop(model, MAX_LENGTH, mean_pooled, batch_rows=256, provider=provider)
        peers = [
            race.enter("fastembed", lambda some: np.stack(list(embedder.embed(some)))),
            race.enter("batches of 256 in order", plain),
        ]
        print(f"{len(texts):,} texts")
        race.run(*((one, peer) for one in ours for peer in peers))
        print(f"  wattrun ran on {race.trials[ours[0]][0]['provider']}")
        for name, found in race.answers.items():
            print(f"  worst cosine to {ours[0]}: {(found * race.answers[ours[0]]).sum(axis=1).min():.6f}  {name}")
