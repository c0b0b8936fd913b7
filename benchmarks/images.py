"""ResNet-50 over 1080p JPEGs, beside Pillow and onnxruntime in a thread for each core."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks import corpora
from benchmarks.harness import Race, model_folder
from benchmarks.peers import Answer
from wattrun.compute.cores import usable_cores

RESNET, ROWS, BATCH = "hf://microsoft/resnet-50", 4000, 2
PEER_ROWS = 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        photos = corpora.photos(Path(scratch, "photos"), ROWS)
        for tolerance in (None, 1):
            contest(Path(scratch), photos, tolerance)


def contest(folder: Path, photos: list[Path], tolerance: float | None) -> None:
    print(f"{len(photos):,} photos, tolerance {tolerance or 'by default'}; the loop runs the first {PEER_ROWS:,}")
    model, race = model_folder(RESNET, "image-classification"), Race(folder, photos, "label")
    settings = {"model": {"uri": str(model), "task": "image-classification"}, "data": str(photos[0].parent)}
    auto = race.enter_wattrun("auto", tolerance, **settings)
    peer = race.enter("threaded Pillow and onnxruntime", threaded_loop(model), PEER_ROWS)
    race.run((auto, peer), rounds=1)
    print(f"  top-1 agreement: {(race.answers[auto][:PEER_ROWS] == race.answers[peer]).mean():.1%}")


def threaded_loop(model: Path) -> Answer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model / "model.onnx", options)
    labels = json.loads((model / "config.json").read_text())["id2label"]
    config = json.loads((model / "preprocessor_config.json").read_text())
    mean, deviation = (np.float32(config[name]) * 255 for name in ("image_mean", "image_std"))

    def pixels(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            small = image.convert("RGB").resize((256 * image.width // image.height, 256), Image.Resampling.BICUBIC)
        left = (small.width - 224) // 2
        return ((np.asarray(small, np.float32)[16:240, left : left + 224] - mean) / deviation).transpose(2, 0, 1)

    def classify(paths: tuple[Path, ...]) -> list[str]:
        [logits] = session.run(["logits"], {"pixel_values": np.stack([*map(pixels, paths)])})
        return [labels[str(index)] for index in logits.argmax(axis=1)]

    def answer(paths: list[Path]) -> np.ndarray:
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.concatenate(list(pool.map(classify, batched(paths, BATCH, strict=False))))

    return answer
