"""A model's outputs to embeddings, labels or plain columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import BadRowError, Decoder, Setup
from wattrun.inference.tasks.encoders.text import mask_of
from wattrun.models.configs import read_config

EMBEDDING_FILES = ("sentence_bert_config.json", "modules.json", "1_Pooling/config.json")

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max", "lasttoken": "last"}


def embeddings(setup: Setup) -> Decoder:
    folder, spec, outputs = setup.folder, setup.model, setup.outputs
    pooled = [port for port in outputs if port.name in ("sentence_embedding", "text_embeds") and not spec.pooling]
    port = (pooled or [port for port in outputs if len(port.shape) == 3] or outputs)[0]
    steps = [module["type"].rpartition(".")[2] for module in read_config(folder, "modules.json")]
    if "Dense" in steps and len(port.shape) == 3 and not spec.pooling:
        raise InputError(f"{spec.uri} lacks the Dense layer in its modules.json. Export it with sentence_embedding.")
    normalize = ("Normalize" in steps or not steps) if spec.normalize is None else spec.normalize
    pooling = spec.pooling or ("mean" if pooled else _stated_pooling(folder))

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        vectors = np.asarray(results[port.name], np.float32)
        if vectors.ndim == 3:
            vectors = _pool(vectors, mask_of(feeds), pooling)
        if vectors.ndim != 2:
            raise InputError(f"The model's output {port} is not a vector for each text or token. Check model.task.")
        if normalize:
            vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return {"embedding": to_arrow(_finite(vectors), fixed=True)}

    return Decoder([port.name], decode)


def labels(setup: Setup) -> Decoder:
    port = next((port for port in setup.outputs if port.name == "logits"), setup.outputs[0])
    config = read_config(setup.folder, "config.json")
    names = config.get("id2label") or dict(enumerate(config.get("label_names", [])))
    names = {int(index): str(name) for index, name in names.items()}

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        scores = class_scores(results[port.name], config.get("problem_type"), port)
        best = scores.argmax(axis=1)
        found = [names.get(index, f"LABEL_{index}") for index in best.tolist()]
        return {"label": texts_to_arrow(found), "score": to_arrow(scores.max(axis=1))}

    return Decoder([port.name], decode, plain_columns([port], tabular=False))


def class_scores(output: Any, problem: str | None, port: Port) -> np.ndarray:
    logits = _finite(np.asarray(output, np.float32))
    if sum(size > 1 for size in logits.shape[1:]) > 1:
        raise InputError(f"The model's output {port} is not one score for each class. Check model.task.")
    logits = logits.reshape(len(logits), -1)
    if problem == "regression":
        return logits
    if problem == "multi_label_classification" or logits.shape[1] == 1:
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    # A model that ends in its own softmax must not get a second.
    ready = (logits.min(axis=1) >= 0) & (np.abs(logits.sum(axis=1) - 1) < 1e-5)
    return np.where(ready[:, None], logits, powers / powers.sum(axis=1, keepdims=True))


def plain_columns(outputs: Sequence[Port], *, tabular: bool) -> Decoder:
    single = {port.name for port in outputs if tabular and port.shape[1:] == (1,)}

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        columns: dict[str, pa.Array] = {}
        for name, value in results.items():
            if isinstance(value, list):
                columns |= _from_zip_map(name, value)
                continue
            if tabular and value.dtype.kind == "f":
                _finite(value)
            columns[name] = to_arrow(value.reshape(len(value)) if name in single else value)
        return columns

    for port in outputs:
        if not port.type.startswith(("tensor", "seq(map")):
            raise InputError(f"The model's output {port.name} is a {port.type}. Convert it in a model.processor.")
    return Decoder([port.name for port in outputs], decode)


def _from_zip_map(name: str, rows: Sequence[Mapping[object, float]]) -> dict[str, pa.Array]:
    """One struct column with a field for each class."""
    fields = [to_arrow(np.array([row[key] for row in rows], np.float32)) for key in rows[0]]
    return {name: pa.StructArray.from_arrays(fields, [str(key) for key in rows[0]])}


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise BadRowError("the model gave NaN or infinity")
    return values


def _stated_pooling(folder: Path) -> str:
    config = read_config(folder, "1_Pooling/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "pooling_mode_" in key and on]
    stated = [str(config["pooling_mode"])] if "pooling_mode" in config else flags or ["mean"]
    pooling = _POOLINGS.get(stated[0], stated[0])
    if len(stated) > 1 or pooling not in _POOLINGS.values():
        raise InputError(f"The model pools by {' and '.join(stated)}. Set model.pooling, or use a model.processor.")
    return pooling


def _pool(tokens: np.ndarray, mask: np.ndarray | None, pooling: str) -> np.ndarray:
    weights = np.ones(tokens.shape[:2], np.float32) if mask is None else mask.astype(np.float32)
    if pooling == "cls":
        return tokens[:, 0]
    if pooling == "last":
        return np.asarray(tokens[np.arange(len(tokens)), weights.cumsum(axis=1).argmax(axis=1)])
    if pooling == "max":
        return np.asarray(np.where(weights[:, :, None] > 0, tokens, -np.inf).max(axis=1))
    # einsum, unlike matmul, starts no BLAS threads.
    return np.asarray(np.einsum("bt,btd->bd", weights, tokens) / weights.sum(axis=1, keepdims=True))
