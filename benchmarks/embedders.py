"""Three models in `auto` over prose, code, numbers and other languages: each row's cosine, and the speed."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.harness import MINILM, Race, model_folder
from benchmarks.peers import tuned_fastembed
from tests.support.models import write_parquet

ROWS, LEAST_COSINE = 20_000, 0.995
MODELS = {
    MINILM: (256, ""),
    "hf://intfloat/e5-small-v2": (512, "query: "),
    "hf://sentence-transformers/all-mpnet-base-v2": (384, ""),
}


def main() -> bool:
    texts, worst = corpora.varied(ROWS), []
    for uri, (max_length, prompt) in MODELS.items():
        print(f"{uri}: {ROWS:,} texts")
        with tempfile.TemporaryDirectory() as scratch:
            worst.append(contest(Path(scratch), model_folder(uri), max_length, prompt, texts))
    return min(worst) < LEAST_COSINE


def contest(folder: Path, model: Path, max_length: int, prompt: str, texts: list[str]) -> float:
    race = Race(folder, [prompt + text for text in texts], "embedding")
    settings = {"uri": str(model), "max_length": max_length, "prompt": prompt}
    auto = race.enter_wattrun("auto", model=settings, data=str(write_parquet(folder / "t.parquet", {"text": texts})))
    peer = race.enter("fastembed, tuned", tuned_fastembed(model, folder, max_length))
    race.run((auto, peer), rounds=1)
    cosines = np.einsum("rd,rd->r", race.answers[auto], race.answers[peer], dtype=float)
    print(f"  cosine: mean {cosines.mean():.5f}, worst {cosines.min():.5f}, for {texts[cosines.argmin()][:60]!r}")
    print(f"  {(cosines < LEAST_COSINE).sum()} rows are below {LEAST_COSINE}", flush=True)
    return float(cosines.min())
