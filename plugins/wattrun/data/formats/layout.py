"""Settle, from a CSV file's first lines, how it is written and where the run's columns lie."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from wattrun.data.cells import is_numeric
from wattrun.data.columns import WRITTEN, Names, Need, Request, plain
from wattrun.data.finding import suffix_of
from wattrun.data.formats.header import HEAD_LINES, NO_SEPARATOR, Header, find_header
from wattrun.data.formats.lines import HEAD_BYTES, MAX_LINE, read_blocks
from wattrun.data.formats.quoting import Dialect
from wattrun.data.numbers import Mark, decimal_mark
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source

ENOUGH_CELLS = 10_000


@dataclass(frozen=True)
class Column:
    name: str
    place: int
    type: pa.DataType

    @property
    def is_numeric(self) -> bool:
        return not pa.types.is_string(self.type)


@dataclass(frozen=True)
class Layout:
    header: Header
    dialect: Dialect
    top: Sequence[str]
    """The lines down to the header's last."""
    features: list[str]
    read: list[Column]
    """Those of the features that the file itself holds."""
    copied: list[Column]
    mark: Mark | None
    """The decimal mark, if the first rows prove it."""


def find_layout(source: Source, place: Location, request: Request) -> Layout | None:
    """None if the file is blank."""
    csv.field_size_limit(MAX_LINE)
    head = _head(place)
    quotes, stated = request.data.quoting != "none", request.stated(source)
    if not (header := find_header(head, stated or request.expected, quotes)):
        if any(block.content.strip(b" \t\r\n,;") for block in read_blocks(place, HEAD_BYTES)):
            raise InputError(f"{place.uri} has no header in its first {HEAD_LINES} lines. Remove the blank lines.")
        return None
    if is_lines := _is_one_text_to_a_line(header, source, request):
        header, quotes = Header(NO_SEPARATOR, ["text"]), False
    places = {name: at for at, name in enumerate(header.names) if name}
    # Only a text task that has to find its column looks at what they hold.
    looks = request.content == "text" and not request.data.columns
    kinds = [pa.float64() if looks and header.holds_numbers(at) else pa.string() for at in range(len(header.cells))]
    schema = pa.schema([(name, kind) for name, kind in zip(header.names, kinds, strict=True) if name])
    if not (stated or is_lines or _is_surely_a_header(header, request)):
        raise InputError(f"{place.uri} may have no header. Add one, and name the model's columns in data.columns.")
    names, features = Names(schema.names, source), request.features(schema, source)
    needs: dict[str, Need] = dict(zip(names.find_each(features), features.values(), strict=True))
    read = [Column(name, places[name], _stored_as(need)) for name, need in needs.items() if name in places]
    if request.content == "text" and header.is_above_units([column.place for column in read]):
        raise InputError(
            f"{place.uri}: the row below the header ({', '.join(header.below[0])[:60]}) looks like units, not data. "
            "Delete it or, if it is data, move it further down."
        )
    numeric = {column.name for column in read if column.is_numeric}
    copied = [
        Column(WRITTEN + name if name in numeric else name, places[name], pa.string())
        for name in dict.fromkeys(map(names.find, request.copied.values()))
        if name in places and (name in numeric or name not in needs)
    ]
    cells = (row[at] for row in header.below for at in map(places.__getitem__, numeric) if at < len(row))
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    dialect = Dialect(place.uri, header.separator, quotes, spaced)
    mark = decimal_mark(islice(cells, ENOUGH_CELLS + len(numeric)))
    return Layout(header, dialect, head[: header.lines.stop], list(features), read, copied, mark)


def _head(place: Location) -> list[str]:
    head: list[str] = []
    for block in read_blocks(place, HEAD_BYTES):
        head += [line.decode() for line in block.content.splitlines(keepends=True)[: HEAD_LINES - len(head)]]
        if len(head) >= HEAD_LINES // 8:
            break
    return head


def _stored_as(need: Need) -> pa.DataType:
    return pa.string() if need in ("text", "anything") else pa.type_for_alias(need)


def _is_one_text_to_a_line(header: Header, source: Source, request: Request) -> bool:
    if suffix_of(source.name) != ".txt" or request.content != "text" or header.has(["text"]):
        return False
    if {*map(plain, request.stated(source))} - {"text"}:
        return False
    is_table = header.width > 1 and bool(header.below) and header.fit > 0.9
    if is_table and header.separator != "\t" and request.data.quoting != "none":
        raise InputError(
            f"{source.uri} could be a table, or one text to a line. "
            "Name its column in data.columns if it is a table, or else set data.quoting to none."
        )
    return not (is_table and header.separator == "\t")


def _is_surely_a_header(header: Header, request: Request) -> bool:
    """With no name in the settings, the first row may be data, which would be lost as a header."""
    named = [place for place, name in enumerate(header.names) if name]
    if any(is_numeric(header.names[place]) for place in named):
        return False
    return any(header.has([name]) for name in request.expected) or any(map(header.holds_numbers, named))
