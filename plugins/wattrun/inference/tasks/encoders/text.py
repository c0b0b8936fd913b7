"""Texts and pairs of texts to tokens."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Encoding, Truncation

from wattrun.data.arrays import whole
from wattrun.errors import InputError
from wattrun.inference.session import Feeds
from wattrun.inference.tasks.base import Encoded, Encoder, Sample, Setup, Stage
from wattrun.inference.tasks.encoders.tokens import load_tokenizer, roles
from wattrun.models import texts as files
from wattrun.models.configs import read_config
from wattrun.store.records.models import Resolved

MAX_CHARACTERS_PER_TOKEN = 1000


class TextEncoder:
    """A row's one text, or its two as a pair. Given `column`, only that one."""

    def __init__(self, setup: Setup, column: int | None = None) -> None:
        folder, resolved = setup.folder, setup.resolved
        assert resolved.max_length
        self._prompts = {index: text for index, text in enumerate(resolved.prompt or []) if column in (None, index)}
        self._inputs, self._limit, self._width = roles(setup.inputs), resolved.max_length, _fixed_width(setup)
        self._masked = "mask" in self._inputs.values()
        self._step = setup.token_step if self._masked else 1
        self._tokenizer, self._pad = load_tokenizer(setup)
        self._first_position = files.first_position(folder)
        self._lower = read_config(folder, "sentence_bert_config.json").get("do_lower_case", False)
        self._side = side = read_config(folder, "tokenizer_config.json").get("truncation_side", "right")
        prompts = tuple(self._prompts.values())
        if self._limit <= len(self._encode([prompts if len(prompts) == 2 else prompts[0]], None)[0]):
            raise InputError(f"model.max_length of {self._limit} leaves no room beside the prompt and special tokens.")
        longest = self._limit * MAX_CHARACTERS_PER_TOKEN
        self._kept = slice(longest) if side == "right" else slice(-longest, None)

    def __call__(self, values: pa.Table) -> Encoded:
        faults: dict[int, str] = {}
        clipped: set[int] = set()
        columns = [self._texts(values, index, faults, clipped) for index in self._prompts]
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
                "positions": (positions + self._first_position) * mask,
            }
            return {port.name: made[role].astype(port.dtype, copy=False) for port, role in self._inputs.items()}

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
            text = self._prompts[index] + text
            # The tokenizer reads all of a text before it truncates.
            if len(kept := text[self._kept]) < len(text):
                clipped.add(row)
            texts.append(kept.lower() if self._lower else kept)
        return texts


def _fixed_width(setup: Setup) -> int | None:
    return next((port.shape[1] for port in setup.inputs if len(port.shape) == 2), None)


def _resolve(setup: Setup, sample: Sample, *, counts: tuple[int, ...], apart: bool = False) -> Resolved:
    spec, columns = setup.model, setup.resolved.processed or setup.reading.columns
    if len(columns) not in counts:
        wanted = " or ".join(("one text", "two texts")[count - 1] for count in counts)
        raise InputError(
            f"The task {spec.task} reads {wanted} from each row, and it is given {', '.join(columns[:20])}. "
            "Change data.columns or model.task, or make the texts in a model.processor."
        )
    if spec.prompt is None:
        # sentence-transformers puts it before only the first text of a pair.
        default = files.default_prompt(setup.folder)
        prompts = [default, default if apart else ""][: len(columns)]
    else:
        prompts = [spec.prompt] * len(columns) if isinstance(spec.prompt, str) else list(spec.prompt)
    if len(prompts) != len(columns):
        raise InputError(f"model.prompt is a list of two, and the model reads only {columns[0]}. Give one prompt.")
    inputs = roles(setup.inputs)
    if apart and ("mask" not in inputs.values() or any(port.shape[:1] not in ((), (None,)) for port in setup.inputs)):
        raise InputError(f"The task {spec.task} needs a model with an attention mask, and any batch size.")
    return setup.resolved.but(
        inputs={port.name: setup.reading.columns for port, role in inputs.items() if role == "ids"},
        max_length=files.max_length(setup.folder, spec, _fixed_width(setup)),
        prompt=prompts,
    )


def _each_alone(setup: Setup) -> Encoder:
    """A batch holds its rows' first texts, and then their second ones."""
    encoders = TextEncoder(setup, 0), TextEncoder(setup, 1)

    def encode(values: pa.Table) -> Encoded:
        first, second = (encoder(values) for encoder in encoders)

        def feeds(rows: np.ndarray) -> Feeds:
            halves = first.feeds(rows), second.feeds(rows)
            return {name: _one_above_the_other(*(half[name] for half in halves)) for name in halves[0]}

        assert first.lengths is not None
        assert second.lengths is not None
        lengths = 2 * np.maximum(first.lengths, second.lengths)
        truncated = frozenset([*(first.truncated or ()), *(second.truncated or ())])
        return replace(first, feeds=feeds, faults=second.faults | first.faults, lengths=lengths, truncated=truncated)

    return encode


def _one_above_the_other(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Padded with zeros, which the mask then hides."""
    both = np.zeros((2 * len(top), max(top.shape[1], bottom.shape[1])), top.dtype)
    both[: len(top), : top.shape[1]], both[len(top) :, : bottom.shape[1]] = top, bottom
    return both


_FILES = files.TOKENIZER_FILES + files.SENTENCE_FILES
ONE_TEXT: Stage[Encoder] = Stage(partial(_resolve, counts=(1,)), TextEncoder, _FILES)
PAIR: Stage[Encoder] = Stage(partial(_resolve, counts=(2,)), TextEncoder, _FILES)
TEXT_OR_PAIR: Stage[Encoder] = Stage(partial(_resolve, counts=(1, 2)), TextEncoder, _FILES)
TWO_TEXTS: Stage[Encoder] = Stage(partial(_resolve, counts=(2,), apart=True), _each_alone, _FILES)
