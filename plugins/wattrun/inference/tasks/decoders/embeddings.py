"""A model's vectors to one embedding for each text or image."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import to_arrow
from wattrun.errors import InputError
from wattrun.inference.session import Feeds
from wattrun.inference.tasks.base import Decoder, Sample, Setup, Stage
from wattrun.inference.tasks.decoders import IMAGE_VECTORS, PER_TOKEN, TEXT_VECTORS, choose_output, finite
from wattrun.inference.tasks.encoders.tokens import prompt_tokens, role_of
from wattrun.models import texts as files
from wattrun.models.configs import read_config
from wattrun.spec.sections.model import Pooling
from wattrun.store.records.models import Resolved


def _resolve_text(setup: Setup, sample: Sample) -> Resolved:
    folder, spec = setup.folder, setup.model
    resolved = _resolve_vectors(setup, sample, TEXT_VECTORS)
    whole = resolved.output == "sentence_embedding" or (len(setup.outputs) == 1 and not resolved.pooling)
    if (others := files.other_steps(folder)) and not whole:
        raise InputError(
            f"The modules.json of {spec.uri} has the step {others[0]}, which its output {resolved.output} leaves out. "
            "Use an export with a sentence_embedding output and no model.pooling, or a model.processor."
        )
    skips = any(resolved.prompt or ()) and not read_config(folder, files.POOLING).get("include_prompt", True)
    if skips and not resolved.pooling:
        raise InputError(
            f"{spec.uri} leaves prompts out of its pooling, which its output {resolved.output} cannot. "
            "Use an output with a vector for each token, and set model.pooling."
        )
    steps = files.steps(folder)
    return resolved.but(
        normalize=("Normalize" in steps or not steps) if spec.normalize is None else spec.normalize,
        unpooled_tokens=prompt_tokens(setup) if skips else None,
        dimensions=read_config(folder, "config_sentence_transformers.json").get("truncate_dim"),
    )


def _resolve_image(setup: Setup, sample: Sample) -> Resolved:
    return _resolve_vectors(setup, sample, IMAGE_VECTORS).but(normalize=bool(setup.model.normalize))


def _resolve_vectors(setup: Setup, sample: Sample, pooled: tuple[str, ...]) -> Resolved:
    spec = setup.model
    output = choose_output(setup, PER_TOKEN + pooled if spec.pooling else pooled + PER_TOKEN)
    shape = sample.outputs(output)[0].shape
    vector = shape[:1] if shape[1:] == (1, 1) else shape  # A convolutional network's keeps its two axes.
    if len(vector) not in (1, 2) or vector[-1] == 1 or (output == "logits" and not spec.output):
        raise InputError(
            f"The output {output} of {spec.uri}, with the shape {list(shape)} for a row, is not an embedding. "
            "Set model.task or model.output."
        )
    pooling = (spec.pooling or files.pooling(setup.folder, spec)) if len(vector) == 2 else None
    return setup.resolved.but(output=output, pooling=pooling)


def _decoder(setup: Setup, columns: Callable[[np.ndarray], dict[str, pa.Array]]) -> Decoder:
    resolved, output = setup.resolved, str(setup.resolved.output)
    mask = next((port.name for port in setup.inputs if role_of(port) == "mask"), None)
    if resolved.pooling and not mask and (odd := [port for port in setup.inputs if "mask" in port.name.lower()]):
        raise InputError(f"Pooling needs an attention_mask, and the model has {odd[0]}. Pool in a model.processor.")

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        vectors = np.asarray(results[output], np.float32)
        if resolved.pooling and vectors.ndim == 3:
            weights = feeds[mask].astype(np.float32) if mask else np.ones(vectors.shape[:2], np.float32)
            if skips := resolved.unpooled_tokens:
                weights *= np.arange(weights.shape[1]) >= np.repeat(skips, len(weights) // len(skips))[:, None]
            vectors = _pool(vectors, weights, resolved.pooling)
        vectors = vectors.reshape(len(vectors), -1)
        # sentence-transformers cuts after the model's own Normalize step, and before one that its caller asks for.
        vectors = vectors[:, : resolved.dimensions] if setup.model.normalize else vectors
        return columns(finite(_unit(vectors) if resolved.normalize else vectors)[:, : resolved.dimensions])

    return Decoder([output], decode, pooling=None if resolved.unpooled_tokens else resolved.pooling, mask=mask)


def _pool(tokens: np.ndarray, weights: np.ndarray, pooling: Pooling) -> np.ndarray:
    if pooling in ("cls", "last"):
        places = weights if pooling == "cls" else weights.cumsum(axis=1)
        return np.asarray(tokens[np.arange(len(tokens)), places.argmax(axis=1)])
    if pooling == "max":
        return np.asarray(np.where(weights[:, :, None] > 0, tokens, -np.inf).max(axis=1))
    # einsum, unlike matmul, starts no BLAS threads.
    return np.asarray(np.einsum("bt,btd->bd", weights, tokens) / weights.sum(axis=1, keepdims=True))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _embeddings(setup: Setup) -> Decoder:
    return _decoder(setup, lambda vectors: {"embedding": to_arrow(vectors, fixed=True)})


def _cosines(setup: Setup) -> Decoder:
    return _decoder(setup, lambda vectors: {"score": to_arrow(np.einsum("rd,rd->r", *np.split(_unit(vectors), 2)))})


TEXT_EMBEDDING = Stage(_resolve_text, _embeddings, (*files.SENTENCE_FILES, files.POOLING))
SIMILARITY = Stage(_resolve_text, _cosines, TEXT_EMBEDDING.files)
IMAGE_EMBEDDING = Stage(_resolve_image, _embeddings)
