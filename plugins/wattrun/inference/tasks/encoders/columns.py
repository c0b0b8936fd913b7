"""Columns of numbers, categories or arrays to a model's inputs."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import is_list, null_rows, to_numpy, whole
from wattrun.data.columns import is_text, plain
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import Encoded, Setup, take

_TRUTHS = {"true": 1.0, "false": 0.0}
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none"}


class TensorEncoder:
    def __init__(self, setup: Setup) -> None:
        self._sources = _assign(setup.inputs, setup.reading.columns, named=bool(setup.data.columns))
        self._gaps = setup.data.missing == "nan"

    def __call__(self, values: pa.Table) -> Encoded:
        faults: dict[int, str] = {}
        tensors = {port.name: self._tensor(port, names, values, faults) for port, names in self._sources.items()}
        ragged = {name for name, tensor in tensors.items() if tensor.size and isinstance(tensor.flat[0], np.ndarray)}

        def feeds(rows: np.ndarray) -> Feeds:
            taken = {name: take(tensor, rows) for name, tensor in tensors.items()}
            return {name: np.stack([*value]) if name in ragged else value for name, value in taken.items()}

        if not ragged:
            return Encoded(feeds, faults)
        lengths = np.sum([[row.size for row in tensors[name]] for name in ragged], axis=0)
        return Encoded(feeds, faults, lengths, pads=False)

    def _tensor(self, port: Port, names: Sequence[str], values: pa.Table, faults: dict[int, str]) -> np.ndarray:
        columns = [whole(values[name]) for name in names]
        if len(columns) == 1 and is_list(columns[0].type):
            return self._arrays(port, names[0], columns[0], faults)
        shape = _row_shape(port, (len(columns),))
        if shape is None or any(is_list(column.type) for column in columns):
            raise InputError(
                f"The model's input {port} does not fit the {len(names)} column(s) {', '.join(names[:20])}. "
                "Set data.columns to its features, in order, or to one column of arrays."
            )
        if port.dtype.kind == "f" and all(pa.types.is_floating(c.type) and not c.null_count for c in columns):
            matrix = _side_by_side([to_numpy(column) for column in columns], port.dtype)
            if self._gaps or np.isfinite(matrix).all():
                return matrix.reshape(len(values), *shape)
        scalars = [self._scalars(port, name, column, faults) for name, column in zip(names, columns, strict=True)]
        return _side_by_side(scalars, port.dtype).reshape(len(values), *shape)

    def _scalars(self, port: Port, name: str, column: pa.Array, faults: dict[int, str]) -> np.ndarray:
        if port.dtype == object:
            faults.update(dict.fromkeys(null_rows(column), f"{name} is missing"))
            return to_numpy(column.cast(pa.large_string()))
        numbers = _numbers(name, column, port.dtype, faults)
        if port.dtype.kind == "f":
            with np.errstate(over="ignore"):
                numbers = numbers.astype(port.dtype, copy=False)
            if self._gaps or np.isfinite(numbers).all():
                return numbers
            wrong, problem = ~np.isfinite(numbers), "is out of range"
        else:
            with np.errstate(invalid="ignore"):
                wrong, problem = numbers.astype(port.dtype) != numbers, f"does not fit the model's {port.dtype}"
        for row in np.flatnonzero(wrong).tolist():
            faults.setdefault(row, f"{name} {'is missing' if np.isnan(numbers[row]) else problem}")
        return np.where(wrong, 0, numbers).astype(port.dtype)

    def _arrays(self, port: Port, name: str, column: pa.Array, faults: dict[int, str]) -> np.ndarray:
        """A tensor if every row has one shape, else an array of each row's own."""
        flat, shape = column, list[int]()
        while (
            is_list(flat.type) and not flat.null_count and len(sizes := np.unique(to_numpy(flat.value_lengths()))) == 1
        ):
            flat, shape = flat.flatten(), [*shape, int(sizes[0])]
        if not is_list(flat.type) and (fitted := _row_shape(port, tuple(shape))) is not None:
            inner: dict[int, str] = {}
            tensor = self._scalars(port, name, flat, inner).reshape(len(column), *fitted)
            faults.update({index // math.prod(shape): f"a value in {reason}" for index, reason in inner.items()})
            return tensor
        rows = np.empty(len(column), object)
        rows.fill(np.empty(0))
        if len(column) == 1:
            found = "is missing" if column.null_count else "is ragged" if is_list(flat.type) else f"has shape {shape}"
            faults[0] = f"{name} {found}, and the model takes {port}"
            return rows
        for row in range(len(column)):
            inner = {}
            rows[row] = self._arrays(port, name, column.slice(row, 1), inner)[0]
            if inner:
                faults[row] = inner[0]
        return rows


def _assign(inputs: Sequence[Port], columns: Sequence[str], named: bool) -> dict[Port, Sequence[str]]:
    """Which columns fill each input: those of the same name, else the next ones in order."""
    by_name = {plain(name): name for name in columns}
    if all(plain(port.name) in by_name for port in inputs) and (len(inputs) > 1 or not named):
        sources = {port: [by_name[plain(port.name)]] for port in inputs}
        if len(inputs) > 1 or inputs[0].shape[1:] != (len(columns),):
            return dict(sources)
    if len(inputs) == 1:
        return {inputs[0]: columns}
    widths = [1 if len(columns) == len(inputs) else math.prod(size or 0 for size in port.shape[1:]) for port in inputs]
    if not named or sum(widths) != len(columns):
        raise InputError(
            f"The model takes {', '.join(map(str, inputs))}, and the data has {', '.join(columns[:20])}. "
            "Name a column after each input, or list the columns in the inputs' order in data.columns."
        )
    ends = np.cumsum(widths).tolist()
    return {port: columns[end - width : end] for port, width, end in zip(inputs, widths, ends, strict=True)}


def _row_shape(port: Port, found: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape in which the model takes a row that has this one, if it does."""
    wanted = port.shape[1:]
    if not port.shape or (
        len(wanted) == len(found) and all(a in (None, b) for a, b in zip(wanted, found, strict=True))
    ):
        return found
    fixed = tuple(size for size in wanted if size)
    # Only a flat row is folded, and only axes of one are added: anything else could scramble the axes.
    same_axes = len(found) == 1 or [size for size in found if size != 1] == [size for size in fixed if size != 1]
    return fixed if fixed == wanted and math.prod(fixed) == math.prod(found) and same_axes else None


def _numbers(name: str, column: pa.Array, dtype: np.dtype, faults: dict[int, str]) -> np.ndarray:
    """A column as numbers, with NaN where one is missing."""
    if is_text(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.float64() if dtype.kind == "f" else pa.int64())
    if is_text(column.type):
        return np.array([_parse(text, name, row, faults) for row, text in enumerate(column.to_pylist())])
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.float64())
    numbers = to_numpy(column)
    if numbers.dtype == object:
        raise InputError(f"The column {name} holds {column.type}, not numbers. Leave it out of data.columns.")
    return np.where(to_numpy(column.is_null()), np.nan, numbers) if column.null_count else numbers


def _parse(text: str | None, name: str, row: int, faults: dict[int, str]) -> float:
    word = (text or "").strip().lower().replace("\N{MINUS SIGN}", "-")
    try:
        return math.nan if word in _BLANKS else _TRUTHS[word] if word in _TRUTHS else float(word)
    except ValueError:
        faults[row] = f"{name} is {str(text)[:40]!r}, which is not a plain number"
        return math.nan


def _side_by_side(columns: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """A matrix in column order, which each batch turns to row order while it is in cache."""
    rows = len(columns[0])
    # Columns that lie a power of two apart compete for the same cache lines, and that turn takes three times as long.
    padded = np.empty((len(columns), rows // 32 * 32 + 48), dtype)[:, :rows]
    with np.errstate(over="ignore"):
        return np.stack(columns, out=padded).T
