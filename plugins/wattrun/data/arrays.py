"""Between NumPy and Arrow by their buffers. Arrow's own conversions import pandas, which outlasts a small job."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattrun.errors import InputError


def to_arrow(values: np.ndarray, *, fixed: bool = False) -> pa.Array:
    """One value for each entry of the first axis. Further axes become lists, of a fixed size if asked."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    if flat.dtype.kind in "iuf":
        array = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), flat.size, [None, pa.py_buffer(flat)])
    elif flat.dtype.kind == "b":
        array = to_arrow(flat.view(np.uint8)).cast(pa.bool_())
    elif flat.dtype.kind == "U" or all(isinstance(value, str) for value in flat):
        array = texts_to_arrow(flat.tolist())
    else:
        array = pa.array(flat.tolist())
    for axis in range(values.ndim - 1, 0, -1):
        count, size = math.prod(values.shape[:axis]), values.shape[axis]
        offsets = [] if fixed else [pa.py_buffer(np.arange(count + 1, dtype=np.int32) * size)]
        kind = pa.list_(array.type, size if fixed else -1)
        array = pa.Array.from_buffers(kind, count, [None, *offsets], children=[array])
    return array


def texts_to_arrow(texts: Sequence[str]) -> pa.Array:
    return bytes_to_arrow([text.encode(errors="replace") for text in texts]).cast(pa.string())


def bytes_to_arrow(items: Sequence[bytes]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, items)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(items))]
    return pa.Array.from_buffers(pa.large_binary(), len(items), buffers)


def to_numpy(array: pa.Array) -> np.ndarray:
    """A flat array's values. Those of numbers and booleans are arbitrary where the array is null."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return np.fromiter(array.to_pylist(), object, len(array))
    letter = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1] or b"", f"{letter}{width}", len(array), array.offset * width)


def with_nulls(array: pa.Array, missing: np.ndarray) -> pa.Array:
    return pc.if_else(to_arrow(missing), pa.nulls(len(array), array.type), array) if missing.any() else array


def repeated(text: str | None, rows: int) -> pa.Array:
    return pa.nulls(rows, pa.string()) if text is None else pa.repeat(texts_to_arrow([text])[0], rows)


def whole(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """A column in one piece, with any dictionary encoding undone."""
    array = column
    if isinstance(column, pa.ChunkedArray):
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def null_rows(array: pa.Array) -> list[int]:
    return np.flatnonzero(to_numpy(array.is_null())).tolist() if array.null_count else []


def without_extension(array: pa.Array) -> pa.Array:
    """Arrow's tensors as nested lists, and any other extension type as it is stored."""
    kind = array.type
    if not isinstance(kind, pa.FixedShapeTensorType):
        return array.storage if isinstance(kind, pa.BaseExtensionType) else array
    axes = np.array(kind.permutation or range(len(kind.shape)))
    if (axes[axes] != np.arange(len(axes))).any():
        # pyarrow stores the inverse of the permutation that the format asks for, and the file does not say which.
        raise InputError("A column of tensors has rotated axes. Save them from numpy.ascontiguousarray(tensors).")
    order, rows = np.arange(math.prod(kind.shape)).reshape(kind.shape).transpose(axes), len(array)
    values = array.storage.values.slice(array.offset * order.size, rows * order.size)
    if kind.permutation:
        values = values.take(to_arrow((np.arange(rows)[:, None] * order.size + order.ravel()).ravel()))
    for size in order.shape[:0:-1]:
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return pa.FixedSizeListArray.from_arrays(values, order.shape[0], mask=array.is_null() if array.null_count else None)


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))
