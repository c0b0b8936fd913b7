"""What every task provides."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.errors import InputError
from wattrun.inference.session import Feeds


class BadRowError(Exception):
    """A row of the batch is at fault. The message is the whole reason."""


@dataclass(frozen=True)
class Encoded:
    """A chunk of rows, ready to be drawn from in any order."""

    feeds: Callable[[np.ndarray], Feeds]
    """The model's inputs for the rows at these positions."""
    faults: dict[int, str] = field(default_factory=dict)
    lengths: np.ndarray | None = None
    """Each row's size, where sizes differ. Batches are made of rows of similar length."""
    pads: bool = True
    """Whether rows of different lengths can share a batch."""
    truncated: frozenset[int] = frozenset()


Encoder = Callable[[pa.Table], Encoded]


@dataclass(frozen=True)
class Decoder:
    outputs: list[str]
    """The model's outputs that it needs."""
    decode: Callable[[Mapping[str, Any], Feeds], dict[str, pa.Array]]
    """A batch's output columns, from the model's outputs and inputs."""


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows at these positions, without a copy if they are consecutive."""
    first, last = int(rows[0]), int(rows[-1])
    consecutive = last - first + 1 == len(rows) and bool((rows[1:] > rows[:-1]).all())
    return array[first : last + 1] if consecutive else array[rows]


def read_config(folder: Path, name: str) -> Any:
    """One of the model's JSON files, or an empty mapping if it has none."""
    try:
        return json.loads((folder / name).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"The model's {name} is not valid JSON: {error}") from None
