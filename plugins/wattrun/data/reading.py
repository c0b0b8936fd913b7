"""Read a shard back, a chunk at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data.arrays import bytes_to_arrow, repeated, to_numpy, whole
from wattrun.data.cells import to_texts
from wattrun.data.chunks import Chunk, join
from wattrun.data.columns import FAULT, ROW, Names
from wattrun.data.finding import format_of
from wattrun.data.formats.files import BATCH_BYTES, changed, check_unchanged, open_rows
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import COPY, Source
from wattrun.store.records.shards import Part, Reading, Shard

__all__ = ["Chunk", "ShardReader", "distinct_values", "rejected_positions"]

MAX_IMAGE_BYTES = 256 << 20
SCAN_ROWS = 1 << 18


class ShardReader:
    """Keeps its place between shards, so that a large row group is decoded once however many shards share it."""

    def __init__(self, data: DataSpec, reading: Reading, at: Callable[[str], Location]) -> None:
        self._ids, self._reading, self._at = data.id, reading, at
        self._cursor: _Cursor | None = None

    def chunks(self, shard: Shard, size: int) -> Iterator[Chunk]:
        if format_of(shard.parts[0].source.uri) == "image":
            for start in range(0, len(shard.parts), size):
                yield self._read_images(shard.parts[start : start + size])
            return
        held: list[Chunk] = []
        rows = held_bytes = 0
        for piece in (piece for part in shard.parts for piece in self._read(part, size)):
            if held and (rows + len(piece) > size or piece.values.schema != held[0].values.schema):
                yield join(held)
                held, rows, held_bytes = [], 0, 0
            held.append(piece)
            rows += len(piece)
            held_bytes += piece.values.get_total_buffer_size() + piece.copied.get_total_buffer_size()
            if rows == size or held_bytes > BATCH_BYTES // 2:
                yield join(held)
                held, rows, held_bytes = [], 0, 0
        if held:
            yield join(held)

    def close(self) -> None:
        if self._cursor:
            self._cursor.file.close()
        self._cursor = None

    def _read(self, part: Part, size: int) -> Iterator[Chunk]:
        source, place = part.source, self._at(part.source.uri)
        if not (self._cursor and self._cursor.source == source):
            self.close()
            self._cursor = _Cursor(source, place, self._reading)
        cursor, start = self._cursor, part.start
        try:
            for batch in cursor.read(part.start, part.stop, size):
                values = pa.Table.from_arrays(cursor.pick(batch, cursor.features), self._reading.columns)
                copied = _as_output(cursor.pick(batch, cursor.copied), self._reading)
                stop = start + len(batch)
                numbers = to_numpy(batch[ROW]) if ROW in cursor.wanted else np.arange(start, stop)
                reasons = batch[FAULT] if FAULT in cursor.wanted else None
                known = reasons.to_pylist() if reasons and reasons.null_count < len(reasons) else []
                faults = {row: reason for row, reason in enumerate(known) if reason}
                yield Chunk(values, copied, self._ids, [Part(source=source, start=start, stop=stop)], numbers, faults)
                start = stop
        except Exception:
            self.close()
            check_unchanged(source, place)
            raise
        check_unchanged(source, place)

    def _read_images(self, parts: Sequence[Part]) -> Chunk:
        sources = [part.source for part in parts]
        with ThreadPoolExecutor(1 if self._at(sources[0].uri).is_local else 32) as pool:
            values = pa.table({"image": bytes_to_arrow(list(pool.map(self._read_image, sources)))})
        too_large = f"the file is over the limit of {MAX_IMAGE_BYTES >> 20} MiB"
        faults = {row: too_large for row, source in enumerate(sources) if source.size > MAX_IMAGE_BYTES}
        copied = [_of_partitions(sources, one.column) for one in self._reading.copied]
        return Chunk(values, _as_output(copied, self._reading), self._ids, parts, np.zeros(len(parts), int), faults)

    def _read_image(self, source: Source) -> bytes:
        if source.size > MAX_IMAGE_BYTES:
            return b""
        try:
            content = self._at(source.uri).read_bytes()
        except FileNotFoundError:
            raise changed(source) from None
        if len(content) != source.size:
            raise changed(source)
        return content


def distinct_values(
    shards: Sequence[Shard], reading: Reading, name: str, at: Callable[[str], Location], most: int = 1000
) -> list[Any]:
    """The values of one of the output's copied columns, over all rows. It stops once it has more than `most`."""
    only = Reading(copied=[one for one in reading.copied if one.name == name])
    found: dict[Any, None] = {}
    for source in dict.fromkeys(part.source for shard in shards for part in shard.parts):
        for column in _whole_column(source, at(source.uri), only):
            found |= dict.fromkeys(_as_output([column], only).column(0).unique()[: most + 1].to_pylist())
            if len(found) > most:
                return list(found)
    return list(found)


def rejected_positions(shard: Shard, rejects: Location) -> np.ndarray:
    """Which of the shard's rows its rejects file lists, counted from the shard's first."""
    if not rejects.exists():
        return np.empty(0, int)
    with rejects.open() as stream:
        listed = pq.read_table(stream, columns=["source", "row"])
    names, rows = to_numpy(whole(listed["source"])), to_numpy(whole(listed["row"]))
    found = []
    for part in shard.parts:
        numbers = np.arange(part.start, part.stop)
        if part.source.version == COPY and part.source.name in names:
            with rejects.at(part.source.uri).open() as stream, pq.ParquetFile(stream) as file:
                numbers = to_numpy(whole(file.read([ROW])[ROW]))[numbers] if ROW in file.schema.names else numbers
        found.append(np.isin(numbers, rows[names == part.source.name]))
    return np.flatnonzero(np.concatenate(found))


class _Cursor:
    def __init__(self, source: Source, place: Location, reading: Reading) -> None:
        self.source, self.file = source, open_rows(source, place)
        names = Names(self.file.schema.names, source)
        self.features = names.find_each(reading.columns)
        self.copied = [names.find_written(one.column) for one in reading.copied]
        self._partition, wanted = names.partition, {*self.features, *self.copied, FAULT, ROW}
        # Rows cannot be counted without a column.
        self.wanted = [name for name in self.file.schema.names if name in wanted] or self.file.schema.names[:1]
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: pa.RecordBatch | tuple[()] = ()
        self._first = self._size = 0

    def pick(self, batch: pa.RecordBatch, names: Sequence[str]) -> list[pa.Array]:
        given = self._partition
        return [repeated(given[name], len(batch)) if name in given else whole(batch[name]) for name in names]

    def read(self, start: int, stop: int, size: int) -> Iterator[pa.RecordBatch]:
        nearest = self.file.starts[bisect_right(self.file.starts, start) - 1]
        if size != self._size or start < self._first or nearest > self._first + len(self._batch):
            self._batches, self._batch = self.file.read(nearest, self.wanted, size), ()
            self._first, self._size = nearest, size
        while start < stop:
            while start >= self._first + len(self._batch):
                self._first += len(self._batch)
                if (batch := next(self._batches, None)) is None:
                    raise changed(self.source)
                self._batch = batch
            piece = self._batch[start - self._first : stop - self._first]
            start += len(piece)
            yield piece


def _whole_column(source: Source, place: Location, only: Reading) -> Iterator[pa.Array]:
    if format_of(source.uri) == "image":
        yield _of_partitions([source], only.copied[0].column)
        return
    cursor = _Cursor(source, place, only)
    with closing(cursor.file):
        for batch in cursor.read(0, cursor.file.rows, SCAN_ROWS):
            (column,) = cursor.pick(batch, cursor.copied)
            yield column.filter(batch[FAULT].is_null()) if FAULT in cursor.wanted else column


def _of_partitions(sources: Sequence[Source], column: str) -> pa.Array:
    each = (Names([], source) for source in sources)
    return pa.concat_arrays([repeated(names.partition[names.find(column)], 1) for names in each])


def _as_output(columns: Sequence[pa.Array], reading: Reading) -> pa.Table:
    def converted(column: pa.Array, kind: str | None) -> pa.Array:
        return (to_texts(column) if kind == "string" else column).cast(kind, safe=False) if kind else column

    pairs = zip(reading.copied, columns, strict=True)
    return pa.table({one.name: converted(column, one.type) for one, column in pairs})
