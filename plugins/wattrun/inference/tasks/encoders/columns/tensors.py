"""Cells to tensors."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import is_list, to_numpy, whole, without_extension
from wattrun.data.cells import parse_cells, to_texts
from wattrun.data.columns import is_text
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import Encoded, Setup, take
from wattrun.inference.tasks.encoders.columns.matching import assign_columns


class TensorEncoder:
    def __init__(self, setup: Setup) -> None:
        assigned = setup.resolved.inputs or assign_columns(setup)
        self._sources = {port: assigned[port.name] for port in setup.inputs}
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
        columns = [without_extension(whole(values[name])) for name in names]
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
            if (~np.isinf(matrix) if self._gaps else np.isfinite(matrix)).all():
                return matrix.reshape(len(values), *shape)
        scalars = [self._scalars(port, name, column, faults) for name, column in zip(names, columns, strict=True)]
        return _side_by_side(scalars, port.dtype).reshape(len(values), *shape)

    def _scalars(self, port: Port, name: str, column: pa.Array, faults: dict[int, str]) -> np.ndarray:
        if port.dtype == object:
            # CSV cannot tell an empty category from a missing one, so no format does.
            texts = np.array([text or "" for text in _texts(name, column).to_pylist()], object)
            _blame(faults, (texts == "") & (not self._gaps), f"{name} is missing")
            return texts
        column = _numbers(name, column, port.dtype, faults)
        numbers, missing = to_numpy(column), to_numpy(column.is_null())
        missing = missing | (numbers != numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            fitted = numbers.astype(port.dtype)
        if port.dtype.kind == "f":
            wrong, problem = np.isinf(fitted), "is out of range"
            fitted[missing] = np.nan
        else:
            wrong, problem = fitted != numbers, f"does not fit the model's {port.dtype}"
        if not (self._gaps and port.dtype.kind == "f"):
            _blame(faults, missing, f"{name} is missing")
        _blame(faults, wrong & ~missing, f"{name} {problem}")
        return fitted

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


def _numbers(name: str, column: pa.Array, dtype: np.dtype, faults: dict[int, str]) -> pa.Array:
    """Whole numbers never pass through floats, which would round the large ones."""
    if is_text(column.type) or pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column, wrong = parse_cells(column.cast(pa.large_string()), None, integers=dtype.kind != "f")
        faults.update({row: f"{name} {problem}" for row, problem in wrong.items() if row not in faults})
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or column.type == pa.bool_()):
        raise InputError(f"The column {name} holds {column.type}, not numbers. Leave it out of data.columns.")
    return column


def _texts(name: str, column: pa.Array) -> pa.Array:
    try:
        return to_texts(column)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise InputError(f"The column {name} holds {column.type}, not text. Leave it out of data.columns.") from None


def _blame(faults: dict[int, str], wrong: np.ndarray, reason: str) -> None:
    for row in np.flatnonzero(wrong).tolist():
        faults.setdefault(row, reason)


def _side_by_side(columns: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """A matrix in column order, which each batch turns to row order while it is in cache."""
    rows = len(columns[0])
    # Columns that lie a power of two apart compete for the same cache lines, and that turn takes three times as long.
    padded = np.empty((len(columns), rows // 32 * 32 + 48), dtype)[:, :rows]
    with np.errstate(over="ignore"):
        return np.stack(columns, out=padded).T
