"""A classifier's or reranker's output to labels and scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.data.text import open_utf8
from wattrun.errors import InputError, count
from wattrun.inference.session import Feeds
from wattrun.inference.tasks.base import Decoder, Sample, Setup, Stage
from wattrun.inference.tasks.decoders import IMAGE_VECTORS, PER_TOKEN, TEXT_VECTORS, choose_output, finite
from wattrun.inference.tasks.decoders.plain import plain_columns, used_outputs
from wattrun.models.configs import read_config
from wattrun.models.files import LABELS
from wattrun.models.graph import last_operator
from wattrun.models.texts import other_steps
from wattrun.spec.sections.model import Activation
from wattrun.store.records.models import Resolved

CLASS_METRICS = ("accuracy", "f1", "roc_auc", "mae", "rmse", "spearman")

_PROBABILITIES = ("Softmax", "Sigmoid", "HardSigmoid")
_OTHER_ACTIVATIONS = ("Tanh", "Relu", "Clip", "Softplus", "Exp")
_TORCH_ACTIVATIONS: dict[str, Activation] = {"Identity": "none", "Sigmoid": "sigmoid", "Softmax": "softmax"}


def _resolve_classes(setup: Setup, sample: Sample) -> Resolved:
    spec, config = setup.model, read_config(setup.folder, "config.json")
    resolved, width, gives_probabilities = _resolve_scores(setup, sample)
    names = _names(setup, config)
    classes = len(names) if names else config.get("num_classes")
    if classes not in (None, width) and (classes, width) != (2, 1):
        raise InputError(
            f"The output {resolved.output} of {spec.uri} has {count(width, 'value')} for each row, and "
            f"{'model.labels' if spec.labels else 'its config.json'} has {count(classes, 'label')}. "
            "Set model.labels to one for each value, or change model.output or model.task."
        )
    if not (classes or width == 1 or gives_probabilities or resolved.output == "logits" or spec.activation):
        raise InputError(
            f"Nothing says that the {width:,} values in the output {resolved.output} of {spec.uri} are classes. "
            "If they are, set model.labels or model.activation. If they are features, change model.task."
        )
    labels = names or [f"LABEL_{index}" for index in range(classes or width)]
    return resolved.but(labels=labels, top_k=spec.top_k)


def _resolve_relevance(setup: Setup, sample: Sample) -> Resolved:
    resolved, width, _ = _resolve_scores(setup, sample)
    if width != 1:
        raise InputError(f"{setup.model.uri} gives {width:,} values for a pair, not one score. Change model.task.")
    return resolved


def _resolve_scores(setup: Setup, sample: Sample) -> tuple[Resolved, int, bool]:
    """Also how many values a row gets, and whether they are probabilities already."""
    spec, output = setup.model, choose_output(setup, ["logits"])
    rows = sample.outputs(output)
    is_features = output in TEXT_VECTORS + IMAGE_VECTORS + PER_TOKEN and not spec.output
    if is_features or rows[0].dtype.kind != "f" or len({row.shape for row in rows}) > 1 or rows[0].squeeze().ndim > 1:
        raise InputError(
            f"The output {output} of {spec.uri} is not one score for each class. Set model.task or model.output."
        )
    if others := other_steps(setup.folder):
        raise InputError(f"The modules.json of {spec.uri} has the step {others[0]}. Do that in a model.processor.")
    width, last = rows[0].size, last_operator(setup.folder, output)
    sums_to_one = width > 1 and all(row.min() >= 0 and abs(row.sum(dtype=float) - 1) < 1e-5 for row in rows)
    probabilities = last in _PROBABILITIES or sums_to_one
    activation = spec.activation or (
        "none" if probabilities or last in _OTHER_ACTIVATIONS else _activation(setup, output, width)
    )
    return setup.resolved.but(output=output, activation=activation), width, probabilities


def _activation(setup: Setup, output: str, width: int) -> Activation:
    """What sentence-transformers or transformers would put after the logits."""
    config = read_config(setup.folder, "config.json")
    if named := (
        read_config(setup.folder, "config_sentence_transformers.json").get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    ):
        if not (known := _TORCH_ACTIVATIONS.get(named.rpartition(".")[2])):
            raise InputError(f"{setup.model.uri} ends in {named}. Set model.activation, or use a model.processor.")
        return known
    if width == 1 and output != "logits" and not (config or setup.model.labels):
        raise InputError(
            f"Nothing says whether the output {output} of {setup.model.uri} is a logit or a finished score. "
            "Set model.activation to sigmoid or none."
        )
    # transformers marks every model with one output so in training, and CrossEncoder pays no heed.
    if config.get("problem_type") == "regression" and setup.model.task != "rerank":
        return "none"
    return "sigmoid" if width == 1 or config.get("problem_type") == "multi_label_classification" else "softmax"


def _names(setup: Setup, config: Mapping[str, Any]) -> Sequence[str]:
    if isinstance(stated := setup.model.labels, str):
        try:
            with (setup.folder / LABELS).open("rb") as stream:
                lines = open_utf8(stream).read().decode().splitlines()
        except UnicodeDecodeError:
            raise InputError(f"model.labels: {stated} is not UTF-8 text. Save it as that.") from None
        if not (names := [line.strip() for line in lines if line.strip()]):
            raise InputError(f"model.labels: {stated} is empty.")
        return names
    by_index = config.get("id2label") or {str(index): name for index, name in enumerate(config.get("label_names", []))}
    if not stated and (gaps := [index for index in range(len(by_index)) if str(index) not in by_index]):
        raise InputError(f"The config.json of {setup.model.uri} has no name for class {gaps[0]}. Set model.labels.")
    return list(stated or (str(by_index[str(index)]) for index in range(len(by_index))))


def _scores(results: Mapping[str, Any], resolved: Resolved) -> np.ndarray:
    """In 64 bits, since in 32 every logit above 17 has the probability 1."""
    output = finite(np.asarray(results[str(resolved.output)], np.float64))
    scores = output.reshape(len(output), -1)
    if resolved.activation == "sigmoid":
        scores = np.exp(-np.logaddexp(0, -scores))
    elif resolved.activation == "softmax":
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores = powers / powers.sum(axis=1, keepdims=True)
    # One value for two classes is the probability of the second.
    return np.hstack([1 - scores, scores]) if len(resolved.labels or ()) > scores.shape[1] else scores


def _classes(setup: Setup) -> Decoder:
    resolved, raw = setup.resolved, plain_columns(used_outputs(setup))
    names, top_k = texts_to_arrow(resolved.labels or []), resolved.top_k or 1

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        scores = _scores(results, resolved)
        order = scores.argmax(axis=1)[:, None] if top_k == 1 else np.argsort(-scores, kind="stable")[:, :top_k]
        best = np.take_along_axis(scores, order, axis=1)
        columns = {"label": names.take(to_arrow(order[:, 0])), "score": to_arrow(best[:, 0])}
        if top_k > 1:
            lists = to_arrow(order)
            columns["labels"] = pa.ListArray.from_arrays(lists.offsets, names.take(lists.values))
            columns["scores"] = to_arrow(best)
        return columns

    compared = Decoder(raw.outputs, lambda results, feeds: {"scores": to_arrow(_scores(results, resolved))})
    return Decoder(raw.outputs, decode, undecoded=raw, compared=compared)


def _relevance(setup: Setup) -> Decoder:
    resolved, raw = setup.resolved, plain_columns(used_outputs(setup))
    return Decoder(raw.outputs, lambda results, feeds: {"score": to_arrow(_scores(results, resolved)[:, 0])}, raw)


CLASSES = Stage(_resolve_classes, _classes, ["config.json"])
RELEVANCE = Stage(_resolve_relevance, _relevance, ["config.json"])
