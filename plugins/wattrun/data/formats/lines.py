"""The lines of a text file, within limits."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from wattrun.errors import InputError
from wattrun.store.location import Location

MAX_LINE = 16 << 20
"""Characters, in a line or in one field."""
BLOCK_ROWS, BLOCK_CHARACTERS = 16_384, 16 << 20


@dataclass(frozen=True)
class Records:
    """What a text file holds, as blocks of the columns that the run needs and the FAULT column."""

    schema: pa.Schema
    blocks: Iterator[pa.Table]


def read_lines(place: Location) -> Iterator[str]:
    with place.open() as file:
        stream = gzip.GzipFile(fileobj=file) if place.name.lower().endswith(".gz") else file
        try:
            encoding = json.detect_encoding(stream.read(4))
            stream.seek(0)
            text = io.TextIOWrapper(stream, encoding, newline="")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{place.uri}:{number}: the line is over the limit of {MAX_LINE:,} characters.")
                yield line
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
            raise InputError(f"{place.uri} is not UTF-8 text, near {near!r}. Save it as UTF-8.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{place.uri} is not a whole gzip file: {error}") from None
