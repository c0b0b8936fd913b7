"""What the files of transformers and sentence-transformers say about running a text model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wattrun.errors import InputError
from wattrun.models.configs import read_config
from wattrun.spec.sections.model import ModelSpec, Pooling

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "config.json")
SENTENCE_FILES = ("modules.json", "sentence_bert_config.json", "config_sentence_transformers.json")
POOLING = "1_Pooling/config.json"

_POOLINGS: dict[str, Pooling] = {"mean": "mean", "cls": "cls", "max": "max", "lasttoken": "last"}
BUILT_IN_STEPS = {"Transformer", "Pooling", "Normalize", "Dropout"}
_OWN_TOKENIZING = ("processing_kwargs", "query_length", "document_length", "query_expansion")
_POSITIONS_FROM_2 = {
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "camembert"),
    *("mpnet", "longformer", "luke", "xmod", "data2vec-text", "ibert"),
}


def first_position(folder: Path) -> int:
    return 2 if read_config(folder, "config.json").get("model_type") in _POSITIONS_FROM_2 else 0


def max_length(folder: Path, spec: ModelSpec, fixed_width: int | None) -> int:
    config, sentence = read_config(folder, "config.json"), read_config(folder, "sentence_bert_config.json")
    if own := [key for key in _OWN_TOKENIZING if sentence.get(key)]:
        raise InputError(f"{spec.uri} tokenises with {own[0]}, which is not built in. Do that in a model.processor.")
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 0
    most = fixed_width or max(positions - first_position(folder), 0)
    if spec.max_length:
        if most and spec.max_length > most:
            raise InputError(f"model.max_length is {spec.max_length}, but {spec.uri} takes at most {most} tokens.")
        return spec.max_length
    stated = sentence.get("max_seq_length") or read_config(folder, "tokenizer_config.json").get("model_max_length")
    # A tokenizer with no limit states 1e30.
    if not (limits := [limit for limit in (stated, most) if limit and limit < 1e9]):
        raise InputError(f"The files of {spec.uri} do not say how many tokens it reads. Set model.max_length.")
    return int(min(limits))


def default_prompt(folder: Path) -> str:
    config = read_config(folder, "config_sentence_transformers.json")
    name, prompts = config.get("default_prompt_name"), config.get("prompts") or {}
    if name and name not in prompts:
        raise InputError(f"The model's default prompt is {name}, which it does not spell out. Set model.prompt.")
    return (name and prompts[name]) or ""


def pooling(folder: Path, spec: ModelSpec) -> Pooling:
    config = read_config(folder, POOLING)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "pooling_mode_" in key and on]
    stated = config.get("pooling_mode") or flags
    modes = [
        mode.removesuffix("_tokens").removesuffix("_token")
        for mode in ([stated] if isinstance(stated, str) else stated)
    ]
    if not modes:
        raise InputError(
            f"{spec.uri} gives a vector for each token, and its files do not say how to make one embedding of them. "
            "Set model.pooling to mean, cls, max or last, as the model's card says."
        )
    if len(modes) > 1 or modes[0] not in _POOLINGS:
        raise InputError(f"{spec.uri} pools by {' and '.join(modes)}. Set model.pooling, or use a model.processor.")
    return _POOLINGS[modes[0]]


def steps(folder: Path) -> list[str]:
    return [step_name(module) for module in read_config(folder, "modules.json")]


def step_name(module: Mapping[str, Any]) -> str:
    """One that is a repository's own code keeps its whole name."""
    kind = str(module.get("type"))
    return kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind


def other_steps(folder: Path) -> list[str]:
    """Those that only the graph could hold."""
    return [step for step in steps(folder) if step not in BUILT_IN_STEPS]
