"""Text files become Parquet once, in `plan`, so that workers can start at any row and all see the same rows."""

import hashlib
import json

import pyarrow.parquet as pq

from wattrun.data.columns import Content
from wattrun.data.finding import format_of
from wattrun.data.formats.delimited import read_delimited
from wattrun.data.formats.files import COPY, check_unchanged
from wattrun.data.formats.jsonlines import read_json_lines
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source

READER_VERSION = 1
"""Raise it when the same file would be read differently, so that old copies are not used."""


def copy_as_parquet(source: Source, data: DataSpec, content: Content, scratch: Location) -> Source | None:
    """The copy, under the original's name. None if the file is blank."""
    identity = [READER_VERSION, source.uri, source.size, source.version, data.columns, data.id, content]
    copy = scratch / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}.parquet"
    if not copy.exists():
        place = scratch.at(source.uri)
        read = read_delimited if format_of(source.uri) == "csv" else read_json_lines
        if not (records := read(place, data, content)):
            return None
        with copy.writing() as stream, pq.ParquetWriter(stream, records.schema) as writer:
            for block in records.blocks:
                writer.write_table(block)
            check_unchanged(source, place)
    return Source(uri=copy.uri, name=source.name, size=copy.fs.size(copy.uri), version=COPY)
