"""Open a Parquet, .npy or image file as rows that can be read from any position."""

import io
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data.arrays import to_arrow
from wattrun.data.finding import format_of
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source, version_of

COPY = "copy"
"""The version of a file that wattrun wrote under a name which no other content can have."""


class RowFile(Protocol):
    schema: pa.Schema
    rows: int
    row_bytes: float
    """Roughly what a row takes in memory."""
    starts: Sequence[int]
    """The rows from which reading can start without decoding earlier ones."""

    def read(self, start: int, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        """Rows from `start`, one of `starts`, to the end."""

    def close(self) -> None: ...


def open_rows(source: Source, place: Location) -> RowFile:
    check_unchanged(source, place)
    return _NumpyFile(place) if format_of(place.uri) == "npy" else _ParquetFile(place)


def check_unchanged(source: Source, place: Location) -> None:
    try:
        info = place.fs.info(place.uri)
    except FileNotFoundError:
        raise changed(source) from None
    # A local file that was staged in Cloud Storage keeps its time as its version, and is never rewritten.
    comparable = source.version != COPY and (place.is_local or source.version.isdigit())
    if info["size"] != source.size or (comparable and version_of(info) != source.version):
        raise changed(source)


def changed(source: Source) -> InputError:
    return InputError(f"{source.uri} was changed or removed after the run was planned. Start a new run.")


class _ParquetFile:
    def __init__(self, place: Location) -> None:
        self._uri = place.uri
        self._stream = pa.OSFile(place.uri) if place.is_local else place.fs.open(place.uri, cache_type="none")
        try:
            # Buffered reads keep memory flat however large a row group is.
            buffer = 1 << 14 if place.is_local else 4 << 20
            self._file = pq.ParquetFile(self._stream, buffer_size=buffer, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            self.close()
            raise self._explain(error) from None
        groups = [self._file.metadata.row_group(index) for index in range(self._file.num_row_groups)]
        self.schema = self._file.schema_arrow
        self.rows = self._file.metadata.num_rows
        self.row_bytes = sum(group.total_byte_size for group in groups) / max(self.rows, 1)
        self.starts: Sequence[int] = [0, *accumulate(group.num_rows for group in groups[:-1])]

    def read(self, start: int, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        try:
            for group in range(self.starts.index(start), len(self.starts)):
                yield from self._file.iter_batches(step, [group], columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._stream.close()

    def _explain(self, error: Exception) -> Exception:
        # Arrow reports a damaged page as a bare OSError. A failing disk or network has an errno or a type of its own.
        damaged = type(error) is OSError and error.errno is None
        if damaged or isinstance(error, pa.ArrowInvalid | pa.ArrowNotImplementedError):
            return InputError(f"{self._uri} is not a readable Parquet file: {' '.join(str(error).split())}")
        return error


class _NumpyFile:
    """One column, `array`, whose rows are the first axis."""

    def __init__(self, place: Location) -> None:
        self._stream = place.open()
        try:
            self._shape, self._dtype, by_column = self._read_header()
        except ValueError as error:
            self.close()
            raise InputError(f"{place.uri} is not a readable .npy file: {error}.") from None
        self.rows = self._shape[0]
        self.row_bytes: float = math.prod(self._shape[1:]) * self._dtype.itemsize
        self.starts: Sequence[int] = range(self.rows)
        self.schema = pa.schema({"array": to_arrow(np.empty((0, *self._shape[1:]), self._dtype), fixed=True).type})
        # Column order, which pandas gives, scatters each row over the whole file.
        self._whole = self._take(self.rows).reshape(self._shape, order="F") if by_column else None

    def read(self, start: int, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        self._stream.seek(self._offset + start * int(self.row_bytes))
        for first in range(start, self.rows, step):
            count = min(step, self.rows - first)
            block = self._take(count) if self._whole is None else self._whole[first : first + count]
            yield pa.record_batch({"array": to_arrow(block.reshape(count, *self._shape[1:]), fixed=True)})

    def close(self) -> None:
        self._stream.close()

    def _take(self, rows: int) -> np.ndarray:
        return np.frombuffer(self._stream.read(rows * int(self.row_bytes)), self._dtype)

    def _read_header(self) -> tuple[tuple[int, ...], np.dtype, bool]:
        major, _ = np.lib.format.read_magic(self._stream)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read(self._stream)
        self._offset = self._stream.tell()
        if not shape or 0 in shape[1:] or dtype.kind not in "biufU":
            raise ValueError("it must hold an array of numbers or text, with rows along the first axis")
        if self._stream.seek(0, io.SEEK_END) < self._offset + math.prod(shape) * dtype.itemsize:
            raise ValueError("it is cut short")
        self._stream.seek(self._offset)
        return shape, dtype, by_column
