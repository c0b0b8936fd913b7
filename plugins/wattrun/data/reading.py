"""Read a shard back, a chunk at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import bytes_to_arrow, texts_to_arrow, to_arrow, whole
from wattrun.data.columns import FAULT, find_column
from wattrun.data.finding import format_of
from wattrun.data.formats.files import changed, check_unchanged, open_rows
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.shards import Part, Reading, Shard

MAX_IMAGE_BYTES = 256 << 20
CHUNK_BYTES = 64 << 20


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a shard."""

    values: pa.Table
    """The columns that the model reads."""
    ids: pa.Table | None
    parts: Sequence[Part]
    faults: dict[int, str]
    """Why rows could not be read, by position."""

    def __len__(self) -> int:
        return len(self.values)

    def origins(self) -> pa.Table:
        """Each row's file, and its number there, from 0."""
        files = np.repeat(np.arange(len(self.parts)), [part.stop - part.start for part in self.parts])
        names = texts_to_arrow([part.source.name for part in self.parts])
        rows = np.concatenate([np.arange(part.start, part.stop) for part in self.parts])
        return pa.table({"source": names.take(to_arrow(files)), "row": to_arrow(rows)})

    def keys(self) -> pa.Table:
        return self.origins() if self.ids is None else self.ids


class ShardReader:
    """Keeps its place between shards, so that a large row group is decoded once however many shards share it."""

    def __init__(self, data: DataSpec, reading: Reading, at: Callable[[str], Location]) -> None:
        self.columns, self._id, self._at = reading.columns, data.id, at
        self._cursor: _Cursor | None = None

    def chunks(self, shard: Shard, size: int) -> Iterator[Chunk]:
        if format_of(shard.parts[0].source.uri) == "image":
            for start in range(0, len(shard.parts), size):
                yield self._read_images(shard.parts[start : start + size])
            return
        held: list[Chunk] = []
        rows = 0
        for piece in (piece for part in shard.parts for piece in self._read(part, size, shard.id_type)):
            if held and (rows + len(piece) > size or piece.values.schema != held[0].values.schema):
                yield _join(held)
                held, rows = [], 0
            held.append(piece)
            rows += len(piece)
            if rows == size or piece.values.get_total_buffer_size() * len(held) > CHUNK_BYTES // 2:
                yield _join(held)
                held, rows = [], 0
        if held:
            yield _join(held)

    def close(self) -> None:
        if self._cursor:
            self._cursor.file.close()
        self._cursor = None

    def _read(self, part: Part, size: int, id_type: str | None) -> Iterator[Chunk]:
        source, place = part.source, self._at(part.source.uri)
        if not (self._cursor and self._cursor.source == source):
            self.close()
            self._cursor = _Cursor(source, place, self.columns, self._id)
        cursor, start = self._cursor, part.start
        try:
            for batch in cursor.read(part.start, part.stop, size):
                table = pa.Table.from_batches([batch])
                values = table.select(cursor.columns)
                if cursor.columns != self.columns:
                    values = values.rename_columns(self.columns)
                ids = pa.table({self._id: _as_id(table[cursor.id], id_type)}) if self._id else None
                reasons = table[FAULT].to_pylist() if FAULT in cursor.wanted else []
                faults = {row: reason for row, reason in enumerate(reasons) if reason}
                yield Chunk(values, ids, [Part(source=source, start=start, stop=start + len(table))], faults)
                start += len(table)
        except Exception:
            self.close()
            check_unchanged(source, place)
            raise
        check_unchanged(source, place)

    def _read_images(self, parts: Sequence[Part]) -> Chunk:
        sources = [part.source for part in parts]
        with ThreadPoolExecutor(1 if self._at(sources[0].uri).is_local else 32) as pool:
            contents = list(pool.map(self._read_image, sources))
        too_large = f"the file is over the limit of {MAX_IMAGE_BYTES >> 20} MiB"
        faults = {row: too_large for row, source in enumerate(sources) if source.size > MAX_IMAGE_BYTES}
        return Chunk(pa.table({"image": bytes_to_arrow(contents)}), None, parts, faults)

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


class _Cursor:
    def __init__(self, source: Source, place: Location, columns: Sequence[str], id_column: str | None) -> None:
        self.source, self.file = source, open_rows(source, place)
        names = self.file.schema.names
        self.columns = [find_column(name, names, source.name) for name in columns]
        self.id = id_column and find_column(id_column, names, source.name)
        self.wanted = [name for name in names if name in {*self.columns, self.id, FAULT}]
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._batch: pa.RecordBatch | tuple[()] = ()
        self._first = self._size = 0

    def read(self, start: int, stop: int, size: int) -> Iterator[pa.RecordBatch]:
        nearest = self.file.starts[bisect_right(self.file.starts, start) - 1]
        if size != self._size or start < self._first or nearest > self._first + len(self._batch):
            step = max(min(size, int(CHUNK_BYTES / max(self.file.row_bytes, 1))), 1)
            self._batches, self._batch = self.file.read(nearest, self.wanted, step), ()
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


def _as_id(column: pa.ChunkedArray, id_type: str | None) -> pa.Array:
    return whole(column).cast(id_type) if id_type else whole(column)


def _join(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    starts = accumulate(map(len, chunks), initial=0)
    return Chunk(
        pa.concat_tables(chunk.values for chunk in chunks),
        None if chunks[0].ids is None else pa.concat_tables(chunk.ids for chunk in chunks),
        [part for chunk in chunks for part in chunk.parts],
        {start + row: why for chunk, start in zip(chunks, starts, strict=False) for row, why in chunk.faults.items()},
    )
