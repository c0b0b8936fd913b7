"""Other ways to run a text model."""

import json
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from tokenizers import Tokenizer, Truncation

from wattrun.compute.cores import usable_cores

Answer = Callable[[Sequence[Any]], np.ndarray]


def fastembed(model: Path, scratch: Path, max_length: int, **options: Any) -> TextEmbedding:
    """Over the very files that wattrun runs."""
    folder = shutil.copytree(model, scratch / "fastembed", dirs_exist_ok=True)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"model_max_length": max_length}))
    width = json.loads((folder / "config.json").read_text())["hidden_size"]
    name = f"own/{scratch.name}-{len(TextEmbedding.list_supported_models())}"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), width, "model.onnx")
    return TextEmbedding(name, specific_model_path=str(folder), **options)


def tuned_fastembed(model: Path, scratch: Path, max_length: int) -> Answer:
    """Its quickest settings on a CPU: a single-thread session with small batches, called from a thread a core."""
    embedder = fastembed(model, scratch, max_length, threads=1, max_batch_tokens=512)

    def embed(texts: Sequence[str]) -> np.ndarray:
        cores = usable_cores()
        with ThreadPoolExecutor(cores) as pool:
            shares = pool.map(lambda first: list(embedder.embed(texts[first::cores])), range(cores))
            places = np.concatenate([np.arange(first, len(texts), cores) for first in range(cores)])
            return np.concatenate(list(shares))[np.argsort(places)]

    return embed


def mean_pooled(output: np.ndarray, mask: np.ndarray) -> np.ndarray:
    sums = (output * mask[..., None].astype(output.dtype)).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def loop(
    model: Path,
    max_length: int,
    finish: Callable[[np.ndarray, np.ndarray], np.ndarray],
    *,
    batch_rows: int = 1 << 30,
    batch_tokens: int | None = None,
    callers: int = 1,
    provider: str = "CPUExecutionProvider",
) -> Answer:
    """An onnxruntime loop in the file's order or, with `batch_tokens`, sorted by length. `callers` share the cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(usable_cores() // callers, 1)
    session = onnxruntime.InferenceSession(model / "model.onnx", options, [provider])
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()

    def answer(texts: Sequence[Any]) -> np.ndarray:
        encodings = tokenizer.encode_batch(list(texts), padding=None, truncation=Truncation(max_length))
        lengths = np.array([len(one) for one in encodings])
        order = np.argsort(-lengths, kind="stable") if batch_tokens else np.arange(len(texts))
        batches, start = [], 0
        while start < len(order):
            size = max(batch_tokens // lengths[order[start]], 1) if batch_tokens else batch_rows
            batches.append(order[start : (start := start + size)])

        def run(rows: np.ndarray) -> np.ndarray:
            mask = np.arange(lengths[rows].max()) < lengths[rows, None]
            ids, types = np.zeros((2, *mask.shape), np.int64)
            ids[mask] = np.concatenate([encodings[row].ids for row in rows])
            types[mask] = np.concatenate([encodings[row].type_ids for row in rows])
            feeds = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types}
            return finish(session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})[0], mask)

        with ThreadPoolExecutor(callers) as pool:
            return np.concatenate(list(pool.map(run, batches)))[np.argsort(order)]

    return answer
