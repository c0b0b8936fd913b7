"""What every task provides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from wattrun.data.columns import Content
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.compare import differences
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.model import ModelSpec, Pooling
from wattrun.store.records.models import Resolved
from wattrun.store.records.shards import Reading


class BadRowError(Exception):
    """A row of the batch is at fault. The message is the whole reason."""


@dataclass(frozen=True)
class Encoded:
    """A chunk of rows, ready to be drawn from in any order."""

    feeds: Callable[[np.ndarray], Feeds]
    """The model's inputs for the rows at these positions. A row may take several lines of them."""
    faults: dict[int, str] = field(default_factory=dict)
    lengths: np.ndarray | None = None
    """Each row's size, where sizes differ. Batches are made of rows of similar length."""
    pads: bool = True
    """Whether rows of different lengths can share a batch."""
    truncated: frozenset[int] | None = frozenset()
    """The rows that lost tokens, if that can be known."""


Encoder = Callable[[pa.Table], Encoded]


@dataclass(frozen=True)
class Decoder:
    outputs: list[str]
    """The model's outputs that it needs."""
    decode: Callable[[Mapping[str, Any], Feeds], dict[str, pa.Array]]
    """A batch's output columns, from the model's outputs and inputs."""
    undecoded: Decoder | None = None
    """For checking that batch-mates change nothing, where decoding would hide a difference."""
    compared: Decoder | None = None
    """For comparing two precisions, where the written columns tell too little."""
    pooling: Pooling | None = None
    """How it pools its output's tokens, if the graph could do that instead. It then takes the output pooled."""
    mask: str | None = None
    """The input that tells tokens from padding."""


@dataclass(frozen=True)
class Setup:
    """All that a task may know when it fits a model to the data."""

    folder: Path
    model: ModelSpec
    data: DataSpec
    reading: Reading
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    token_step: int
    """Batches of texts are padded to a multiple of this."""
    resolved: Resolved = field(default_factory=Resolved)
    reduced_jpeg: bool = False
    """Decode a large JPEG at a fraction of its size, which is faster and changes pixels a little."""
    raw_pixels: bool = False
    """Feed images as bytes of [rows, height, width, channels], for a graph that scales them itself."""


class Sample(Protocol):
    """A few real rows."""

    def values(self) -> Iterator[pa.Table]: ...

    def outputs(self, name: str) -> list[np.ndarray]:
        """What the model gives in this output for each of a few rows, without the batch axis."""


@dataclass(frozen=True)
class Stage[T]:
    """Half of a task. `plan` resolves it or refuses, and then everyone builds it from `setup.resolved`."""

    resolve: Callable[[Setup, Sample], Resolved]
    build: Callable[[Setup], T]
    files: Sequence[str] = ()
    """The files beside the graph that it reads."""

    def __call__(self, setup: Setup) -> T:
        return self.build(setup)


@dataclass(frozen=True)
class Task:
    reads: Content
    encoder: Stage[Encoder]
    decoder: Stage[Decoder]
    errors: Callable[[pa.Table, pa.Table], np.ndarray] = differences
    """How far apart two answers are, for each row."""
    metrics: Sequence[str] = ()
    """Those that suit its answers, the usual one first."""

    @property
    def model_files(self) -> list[str]:
        return list(dict.fromkeys([*self.encoder.files, *self.decoder.files]))


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows at these positions, without a copy if they are consecutive."""
    first, last = int(rows[0]), int(rows[-1])
    consecutive = last - first + 1 == len(rows) and bool((rows[1:] > rows[:-1]).all())
    return array[first : last + 1] if consecutive else array[rows]
