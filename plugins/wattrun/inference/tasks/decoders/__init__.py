"""A model's outputs to columns."""

from collections.abc import Sequence

import numpy as np

from wattrun.errors import InputError
from wattrun.inference.tasks.base import BadRowError, Setup

# The names that transformers and sentence-transformers give to outputs. A text model's pooler_output is no embedding:
# BERT's was trained to tell whether one sentence follows another.
TEXT_VECTORS = ("sentence_embedding", "text_embeds")
IMAGE_VECTORS = ("image_embeds", "pooler_output")
PER_TOKEN = ("last_hidden_state", "token_embeddings")


def choose_output(setup: Setup, known: Sequence[str] = ()) -> str:
    """The one that is stated, else the first of those that are known to fit, else the only one."""
    spec, names = setup.model, [port.name for port in setup.outputs]
    listed = ", ".join(map(str, setup.outputs))
    if spec.output and spec.output not in names:
        raise InputError(f"model.output is {spec.output}, and {spec.uri} has only these outputs: {listed}.")
    if chosen := spec.output or next((name for name in known if name in names), None):
        return chosen
    if len(names) > 1:
        raise InputError(f"{spec.uri} has several outputs. Set model.output to the one for {spec.task}: {listed}.")
    return names[0]


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise BadRowError("the model gave NaN or infinity")
    return values
