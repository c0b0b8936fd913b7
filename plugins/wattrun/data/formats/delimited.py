"""CSV and TSV as people and spreadsheets save them. Every cell stays text, so that `00042` stays as typed."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow
from wattrun.data.columns import FAULT, Content, choose_columns, find_column
from wattrun.data.formats.header import HEAD_LINES, Header, find_header
from wattrun.data.formats.lines import BLOCK_CHARACTERS, BLOCK_ROWS, MAX_LINE, Records, read_lines
from wattrun.data.formats.numerals import with_plain_numbers
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def read_delimited(place: Location, data: DataSpec, content: Content) -> Records | None:
    csv.field_size_limit(MAX_LINE)
    lines = read_lines(place)
    head = list(islice(lines, HEAD_LINES))
    ids = [data.id] if data.id else []
    likely = data.columns or (["text"] if content == "text" and not ids else [])
    if not (header := find_header(head, [*likely, *ids])):
        return None
    names = [name for name in header.names if name]
    if not data.columns and _lacks_header(header, content, likely):
        raise InputError(f"{place.uri} may have no header. Add one, and name the model's columns in data.columns.")
    columns = choose_columns(pa.schema([(name, pa.string()) for name in names]), data, content, place.uri)
    kept = list(dict.fromkeys(find_column(name, names, place.uri) for name in [*columns, *ids]))
    schema = pa.schema([(name, pa.string()) for name in [*kept, FAULT]])
    rows = _rows(chain(head, lines), header, [header.names.index(name) for name in kept], place.uri)
    blocks = _blocks(rows, schema)
    if content == "numbers":
        features = [find_column(name, names, place.uri) for name in columns if name not in ids]
        blocks = with_plain_numbers(blocks, features, header.separator, place.uri)
    return Records(schema, blocks)


def _lacks_header(header: Header, content: Content, likely: Sequence[str]) -> bool:
    """Whether the first row looks like data, which would be lost as a header."""
    names = [name for name in header.names if name]
    if content == "text":
        return len(names) == 1 and not header.has(likely)
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    # pandas names unnamed columns 0, 1, 2 and so on.
    return len(numbers) == 1 or numbers != [str(index) for index in range(len(numbers))]


def _rows(lines: Iterator[str], header: Header, places: Sequence[int], uri: str) -> Iterator[list[str]]:
    """The wanted cells of each row that is not blank, then its fault if it has one."""
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=spaced)
    for _ in range(header.index + 1):
        next(reader)
    skipped = line = reader.line_num
    # Without `strict`, one stray quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=spaced, strict=True)
    width, needed = len(header.cells), max(places) + 1
    try:
        for cells in reader:
            if "".join(cells).strip() and (width == 1 or cells != header.cells):
                if len(cells) < needed or any(cell.strip() for cell in cells[width:]):
                    fault = f"line {line + 1} has {len(cells)} field(s), and the header has {width}"
                    yield [*(cells[place] if place < len(cells) else "" for place in places), fault]
                else:
                    yield [*[cells[place] for place in places], ""]
            line = skipped + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{uri}:{line + 1}: the row that starts here cannot be read ({error}). "
            'A field that starts with " must end with one, with any inside it doubled.'
        ) from None


def _blocks(rows: Iterator[list[str]], schema: pa.Schema) -> Iterator[pa.Table]:
    while True:
        block, characters = [], 0
        for row in islice(rows, BLOCK_ROWS):
            block.append(row)
            if (characters := characters + sum(map(len, row))) > BLOCK_CHARACTERS:
                break
        if not block:
            return
        yield pa.table([texts_to_arrow(column) for column in zip(*block, strict=True)], schema=schema)
