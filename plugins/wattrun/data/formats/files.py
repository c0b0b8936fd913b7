"""Open a Parquet or .npy file as rows that can be read from any position."""

import io
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wattrun.data.arrays import to_arrow
from wattrun.data.finding import format_of
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import COPY, Source, describe

BATCH_BYTES = 32 << 20


class RowFile(Protocol):
    schema: pa.Schema
    rows: int
    row_bytes: float
    """Roughly what a row takes in memory."""
    starts: Sequence[int]
    """The rows from which reading can start without decoding earlier ones."""

    def read(self, start: int, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        """Rows from `start`, one of `starts`, to the end, in batches of at most `step` rows and about BATCH_BYTES."""

    def close(self) -> None: ...


def open_rows(source: Source, place: Location) -> RowFile:
    check_unchanged(source, place)
    return _NumpyFile(place) if format_of(place.uri) == "npy" else _ParquetFile(place)


def check_unchanged(source: Source, place: Location) -> None:
    try:
        now = describe(place, source.name)
    except FileNotFoundError:
        raise changed(source) from None
    # A local file that was staged in Cloud Storage keeps its time as its version, and is never rewritten.
    comparable = source.version != COPY and (place.is_local or source.version.isdigit())
    rewritten = now.version != source.version or (source.stamp and now.stamp != source.stamp)
    if now.size != source.size or (comparable and rewritten):
        raise changed(source)


def changed(source: Source) -> InputError:
    return InputError(f"{source.uri} was changed or removed after the run was planned. Start a new run.")


class _ParquetFile:
    def __init__(self, place: Location) -> None:
        self._uri = place.uri
        self._stream = pa.OSFile(place.uri) if place.is_local else place.fs.open(place.uri, cache_type="none")
        # Buffered reads keep memory flat however large a row group is.
        self._buffering = {"buffer_size": 1 << 14 if place.is_local else 4 << 20, "pre_buffer": False}
        try:
            self._file = pq.ParquetFile(self._stream, **self._buffering)
        except (pa.ArrowException, OSError) as error:
            self.close()
            raise self._explain(error) from None
        groups = [self._file.metadata.row_group(index) for index in range(self._file.num_row_groups)]
        self.schema = self._file.schema_arrow
        # Some writers leave the footer's own count at 0.
        self.rows = sum(group.num_rows for group in groups)
        self.row_bytes = sum(group.total_byte_size for group in groups) / max(self.rows, 1)
        self.starts: Sequence[int] = [0, *accumulate(group.num_rows for group in groups[:-1])]

    def read(self, start: int, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        try:
            for group in range(self.starts.index(start), len(self.starts)):
                rows = min(step, max(int(BATCH_BYTES / self._decoded_row_bytes(group, set(columns), step)), 1))
                yield from self._file.iter_batches(rows, [group], columns, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._stream.close()

    def _decoded_row_bytes(self, index: int, columns: set[str], step: int) -> float:
        """A value that repeats is stored once, so a row group's size on disk says little about its size in memory."""
        group, total = self._file.metadata.row_group(index), 1.0
        for leaf in map(group.column, range(group.num_columns)):
            path, stored = leaf.path_in_schema, leaf.total_uncompressed_size
            if not leaf.num_values or not (path in columns or path.partition(".")[0] in columns):
                continue
            value = max(stored / leaf.num_values, 8)
            if leaf.physical_type == "BYTE_ARRAY" and stored * step > BATCH_BYTES:
                if "DELTA_BYTE_ARRAY" in leaf.encodings:
                    value = max(value, min(stored, BATCH_BYTES / 64))
                elif leaf.has_dictionary_page and path in columns:
                    value = max(value, self._longest_in_dictionary(index, path))
            total += value * leaf.num_values / group.num_rows
        return total

    def _longest_in_dictionary(self, group: int, name: str) -> int:
        file = pq.ParquetFile(self._stream, metadata=self._file.metadata, read_dictionary=[name], **self._buffering)
        column = next(file.iter_batches(1, [group], [name], use_threads=False)).column(0)
        is_encoded = pa.types.is_dictionary(column.type)
        return (is_encoded and pc.max(pc.binary_length(column.dictionary)).as_py()) or 0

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
        step = min(step, max(int(BATCH_BYTES / self.row_bytes), 1))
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
