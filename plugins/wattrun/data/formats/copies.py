"""Parquet copies that `plan` makes: of text files, so that workers can start at any row, and of chosen rows."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data.arrays import to_arrow
from wattrun.data.columns import FAULT, ROW, Request, is_text
from wattrun.data.finding import format_of
from wattrun.data.formats.delimited import read_delimited
from wattrun.data.formats.files import BATCH_BYTES, RowFile, changed, check_unchanged, open_rows
from wattrun.data.formats.jsonlines import LookAgainError, read_json_lines
from wattrun.data.formats.lines import Records
from wattrun.store.location import Location
from wattrun.store.matching import COPY, Source
from wattrun.store.records.base import Record
from wattrun.store.staging import digest

READER_VERSION = 2
"""Raise it when the same file would be read differently, so that old copies are not used."""


class Findings(Record):
    """What reading a text file showed. It is stored in the copy's footer."""

    features: list[str]
    notes: list[str]
    faults: int
    first_fault: str


def copy_as_parquet(source: Source, request: Request, scratch: Location) -> tuple[Source, Findings] | None:
    """The copy, under the original's name. None if the file is blank."""
    data, place = request.data, scratch.at(source.uri)
    settings = data.columns, request.copied, data.quoting, data.totals, data.missing, request.content
    stamp = digest(READER_VERSION, *source.identity, *settings, request.needs and request.needs.identity)[:32]
    # Format 1 records know a copy by this name alone, and their runs must resume.
    ids: Sequence[str | None] = data.id or [None]
    known_by = json.dumps([1, source.uri, source.size, source.version, data.columns, *ids, request.content])
    copy = scratch / stamp / f"{digest(known_by)[:32]}.parquet"
    if not copy.exists():
        if format_of(source.uri) == "csv":
            written = _write(read_delimited(source, place, request), source, copy)
        else:
            try:
                written = _write(read_json_lines(source, place, request, thorough=False), source, copy)
            except LookAgainError:
                written = _write(read_json_lines(source, place, request, thorough=True), source, copy)
        if not written:
            return None
    with copy.open() as stream:
        findings = Findings.model_validate_json(pq.read_metadata(stream).metadata[b"wattrun"])
    return _standing_for(source, copy, stamp), findings


def copy_rows(source: Source, rows: np.ndarray, columns: Sequence[str], scratch: Location) -> Source:
    """A copy of only these rows, in which each keeps its number."""
    stamp = digest(READER_VERSION, *source.identity, hashlib.sha256(rows).hexdigest(), columns)[:32]
    copy, place = scratch / stamp / f"{stamp}.parquet", scratch.at(source.uri)
    if not copy.exists():
        with closing(open_rows(source, place)) as file, copy.writing() as stream:
            tables = _gathered(_take(file, rows, list(columns), source))
            first = next(tables)
            with _open_writer(stream, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            check_unchanged(source, place)
    return _standing_for(source, copy, stamp)


def _standing_for(source: Source, copy: Location, stamp: str) -> Source:
    return source.but(uri=copy.uri, size=copy.fs.size(copy.uri), version=COPY, stamp=stamp, deleted=())


def _open_writer(stream: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    texts = {field.name: "snappy" for field in schema if is_text(field.type)}
    return pq.ParquetWriter(stream, schema, use_dictionary=False, compression=texts or "none", write_statistics=False)


def _write(records: Records | None, source: Source, copy: Location) -> bool:
    if not records:
        return False
    faults, first = 0, ""
    with copy.writing() as stream, _open_writer(stream, records.schema) as writer:
        for table in filter(len, records.tables):
            writer.write_table(table)
            if reasons := table[FAULT].drop_null():
                faults, first = faults + len(reasons), first or reasons[0].as_py()
        findings = Findings(features=records.features, notes=records.notes, faults=faults, first_fault=first)
        writer.add_key_value_metadata({"wattrun": findings.model_dump_json()})
        check_unchanged(source, copy.at(source.uri))
    return True


def _take(file: RowFile, rows: np.ndarray, columns: list[str], source: Source) -> Iterator[pa.RecordBatch]:
    def nearest() -> int:
        return file.starts[bisect_right(file.starts, rows[0]) - 1]

    while len(rows):
        first = nearest()
        for batch in file.read(first, columns, 4096):
            here, rows = np.split(rows, [np.searchsorted(rows, first + len(batch))])
            taken = batch.take(to_arrow(here - first))
            yield taken if ROW in columns else taken.append_column(ROW, to_arrow(here))
            first += len(batch)
            if not len(rows) or nearest() > first:
                break
        else:
            raise changed(source)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.get_total_buffer_size()) > BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
