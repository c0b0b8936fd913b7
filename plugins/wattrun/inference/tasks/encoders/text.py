"""Texts and pairs of texts to tokens."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Encoding, Tokenizer, Truncation, set_max_threads

from wattrun.data.arrays import whole
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import Encoded, Setup
from wattrun.models.configs import read_config
from wattrun.spec.sections.model import ModelSpec

TEXT_FILES = ("tokenizer.json", "tokenizer_config.json", "config.json")
DEFAULT_MAX_LENGTH = 512
MAX_CHARACTERS_PER_TOKEN = 1000

_ROLES = {"mask": "mask", "type": "types", "segment": "types", "position": "positions", "id": "ids", "token": "ids"}


class TextEncoder:
    def __init__(self, setup: Setup) -> None:
        folder, spec, inputs, columns = setup.folder, setup.model, setup.inputs, setup.reading.columns
        if len(columns) > 2:
            raise InputError(f"A text model reads one column, or two for pairs, and data.columns has {len(columns)}.")
        self._inputs = [(port, _role(port, len(inputs))) for port in inputs]
        self._masked = any(role == "mask" for _, role in self._inputs)
        self._step = setup.token_step if self._masked else 1
        self._width = next((port.shape[1] for port in inputs if len(port.shape) == 2), None)
        self._limit = _max_length(folder, spec, self._width)
        tokenizer = _load_tokenizer(folder, spec)
        self._tokenizer, self._pad = tokenizer.compile(), _pad_id(tokenizer, folder)
        self._lower = read_config(folder, "sentence_bert_config.json").get("do_lower_case", False)
        self._side = side = read_config(folder, "tokenizer_config.json").get("truncation_side", "right")
        if self._limit <= len(self._encode([("", "") if len(columns) == 2 else ""], None)[0]):
            raise InputError(f"model.max_length of {self._limit} leaves no room beside the model's own tokens.")
        longest = self._limit * MAX_CHARACTERS_PER_TOKEN
        self._kept = slice(longest) if side == "right" else slice(-longest, None)

    def __call__(self, values: pa.Table) -> Encoded:
        faults: dict[int, str] = {}
        clipped: set[int] = set()
        columns = [self._texts(values, index, faults, clipped) for index in range(values.num_columns)]
        texts: list[Any] = columns[0] if len(columns) == 1 else [*zip(*columns, strict=True)]
        encodings = self._encode(texts, self._limit)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        faults = dict.fromkeys(np.flatnonzero(lengths == 0).tolist(), "the text has no tokens") | faults
        starts = np.cumsum(lengths) - lengths
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int64)
        types = np.fromiter(chain.from_iterable(encoding.type_ids for encoding in encodings), np.int64)

        def feeds(rows: np.ndarray) -> Feeds:
            width = self._width or min(-(-int(lengths[rows].max()) // self._step) * self._step, self._limit)
            positions = np.arange(width)
            mask = positions < lengths[rows, None]
            places = (starts[rows, None] + positions) * mask
            made = {
                "ids": np.where(mask, ids[places], self._pad),
                "types": types[places] * mask,
                "mask": mask,
                "positions": positions * mask,
            }
            return {port.name: made[role].astype(port.dtype, copy=False) for port, role in self._inputs}

        full = np.flatnonzero(lengths == self._limit).tolist()
        again = self._encode([texts[row] for row in full], self._limit + 1)
        truncated = frozenset(
            clipped.union(row for row, one in zip(full, again, strict=True) if len(one) > self._limit)
        )
        return Encoded(feeds, faults, lengths, self._masked or bool(self._width), truncated)

    def _encode(self, texts: list[Any], limit: int | None) -> list[Encoding]:
        # The file's own settings often pad and cut everything to 128 tokens.
        truncation = Truncation(limit, direction=self._side) if limit else None
        return self._tokenizer.encode_batch(texts, padding=None, truncation=truncation)

    def _texts(self, values: pa.Table, index: int, faults: dict[int, str], clipped: set[int]) -> list[str]:
        name, column = values.column_names[index], whole(values.column(index))
        if pa.types.is_nested(column.type) or (pa.types.is_floating(column.type) and column.null_count < len(column)):
            raise InputError(f"The column {name} holds {column.type}, not text. Check data.columns and model.task.")
        raw = column if "binary" in str(column.type) else column.cast(pa.large_string())
        texts = []
        for row, content in enumerate(raw.cast(pa.large_binary()).to_pylist()):
            try:
                text = content.decode()
            except AttributeError, UnicodeDecodeError:
                text, faults[row] = "", f"{name} is {'missing' if content is None else 'not UTF-8 text'}"
            # The tokenizer reads all of a text before it truncates.
            if len(kept := text[self._kept]) < len(text):
                clipped.add(row)
            texts.append(kept.lower() if self._lower else kept)
        return texts


def mask_of(feeds: Feeds) -> np.ndarray | None:
    return next((value for name, value in feeds.items() if "mask" in name.lower()), None)


def _role(port: Port, count: int) -> str:
    role = "ids" if count == 1 else next((role for word, role in _ROLES.items() if word in port.name.lower()), None)
    if role is None or len(port.shape) not in (0, 2) or (role == "ids" and port.dtype.kind not in "iu"):
        raise InputError(
            f"The model's input {port} is not one that a tokenizer fills. "
            "Set model.task if this is not a text model, or fill it in a model.processor."
        )
    return role


def _load_tokenizer(folder: Path, spec: ModelSpec) -> Tokenizer:
    set_max_threads(1)  # The engine tokenises chunks side by side, on the cores that it was given.
    if not (folder / "tokenizer.json").exists():
        raise InputError(f"There is no tokenizer.json beside {spec.uri}, and the task {spec.task} needs one.")
    try:
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:
        raise InputError(f"The tokenizer.json beside {spec.uri} cannot be read: {error}") from None


def _pad_id(tokenizer: Tokenizer, folder: Path) -> int:
    return int(
        read_config(folder, "config.json").get("pad_token_id") or (tokenizer.padding.pad_id if tokenizer.padding else 0)
    )


def _max_length(folder: Path, spec: ModelSpec, fixed_width: int | None) -> int:
    config = read_config(folder, "config.json")
    positions = config.get("max_position_embeddings") or config.get("n_positions")
    if positions and config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"):
        positions -= 2  # These number their positions from 2.
    most = fixed_width or positions
    if spec.max_length:
        if most and spec.max_length > most:
            raise InputError(f"model.max_length is {spec.max_length}, but {spec.uri} takes at most {most} tokens.")
        return spec.max_length
    stated = [
        read_config(folder, "sentence_bert_config.json").get("max_seq_length"),
        read_config(folder, "tokenizer_config.json").get("model_max_length"),
        most,
    ]
    # A tokenizer with no limit states 1e30.
    return int(min((limit for limit in stated if limit and limit < 1e9), default=DEFAULT_MAX_LENGTH))
