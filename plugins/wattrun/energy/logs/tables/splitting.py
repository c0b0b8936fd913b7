"""Split a log's text into tables: a header, and the rows of cells below it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, islice
from typing import NamedTuple

from wattrun.data.numbers import Mark
from wattrun.energy.logs.stated import Stated
from wattrun.energy.logs.tables.cells import mark_of
from wattrun.energy.logs.tables.headings import bare, is_power
from wattrun.energy.logs.text import Block
from wattrun.errors import InputError

HEAD_ROWS = 2000
MAX_COLUMNS = 2000
MAX_TABLES = 1000

STAMP = re.compile(r".*\d:\d\d:\d\d.*|\[?1\d{9}[\d.]*\]?")
# `date --iso-8601=ns` puts a comma before the fraction.
_DATE_COMMA = re.compile(r"(?<=T\d\d:\d\d:\d\d),(?=\d{9}[-+Z])")
# `33 W` and dcgmi's `GPU 0` are one cell each.
_SPACE_IN_CELL = re.compile(r" (?=\[?(W|%|MiB|MHz)\]?(\s|$))|(?<=\bGPU) (?=\d)")
# The second line of a dmon header, and dcgmi's lines for what is no board: a MIG slice repeats its board's power.
_NO_READINGS = re.compile(r"(^|#|[\d\]]\s)\s*(Idx|ID|Id|YYYYMMDD|HH:MM:SS|GPU-C?I|CPU|Switch)\s")
_NUMERIC_CELL = re.compile(r"[-+.]?\d")


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_cut: bool = False
    """The file ends without ending this line."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    """Empty if there is none."""
    head: list[Row]
    """The first rows, from which the layout is worked out."""
    rest: Iterator[Row]
    separator: str | None
    """None for whitespace."""

    @property
    def rows(self) -> Iterator[Row]:
        return chain(self.head, self.rest)

    @cached_property
    def names(self) -> list[str]:
        return list(map(bare, self.header))

    @cached_property
    def decimal_mark(self) -> Mark | None:
        return mark_of({cell for row in self.head[:500] for cell in row.cells[:100]}, self.separator)


def tables(blocks: Iterator[Block], stated: Stated) -> Iterator[Table]:
    """A new table starts wherever the header changes, as when a script was edited between two runs."""
    wanted = {bare(part) for column in stated.power.values() for part in (column, column.rpartition(":")[0])}
    wanted = {name for name in wanted if name and not name.isdigit()} | {"energyconsumed"}

    def is_header(cells: list[str]) -> bool:
        has_numbers = any(_NUMERIC_CELL.match(cell) and bare(cell) not in wanted for cell in cells)
        return not has_numbers and any(is_power(cell) or bare(cell) in wanted for cell in cells)

    first = next(blocks, Block(1, 0, b""))
    separator = _separator(first.text)
    rows = _rows(chain([first], blocks), separator, is_header)
    for count, (header, pairs) in enumerate(groupby(_under_headers(rows), lambda pair: pair[0])):
        if count >= MAX_TABLES:
            raise InputError(f"its header changes more than {MAX_TABLES:,} times, which is the limit.")
        below = _with_shared_stamps(row for _, row in pairs)
        yield Table(header, list(islice(below, HEAD_ROWS)), below, separator)


def usual_width(rows: Iterable[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]


def _separator(head: str) -> str | None:
    """Commas come last, since the others' files may have them as decimal marks."""
    lines = [line for line in head[:100_000].split("\n") if re.search(r"\d", line) and line[0] != "#"]
    if mark := next((mark for mark in ";\t|," if sum(mark in line.strip() for line in lines) > len(lines) / 2), None):
        return mark
    return None if sum(len(_split(line, None)) > 1 for line in lines) > len(lines) / 2 else ","


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return _SPACE_IN_CELL.sub("", line).split()
    if "T" in line:
        line = _DATE_COMMA.sub(".", line)
    if '"' not in line or len(line) > csv.field_size_limit():
        return list(map(str.strip, line.split(separator)))
    # A line at a time, so that a torn quote cannot swallow the rows after it.
    return list(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def _rows(
    blocks: Iterable[Block], separator: str | None, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[Row, bool]]:
    """Each row, and whether it is a header. A wrapper that stamps every line also stamps the header."""
    for number, line in chain.from_iterable(block.lines() for block in blocks):
        before, mark, after = line.partition("#")
        is_comment = bool(mark) and (not before.strip() or (not separator and STAMP.fullmatch(before.strip())))
        cells = _split(after if is_comment else line, separator)
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"line {number} has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}.")
        names = cells[1:] if cells and not _NUMERIC_CELL.match(cells[-1]) and STAMP.fullmatch(cells[0]) else cells
        if is_header(names):
            yield Row(number, names), True
        elif any(cells) and not is_comment and (separator or not _NO_READINGS.search(line)):
            yield Row(number, cells, not line.endswith("\n")), False


def _under_headers(rows: Iterator[tuple[Row, bool]]) -> Iterator[tuple[list[str], Row]]:
    """Rows above the first header are a title, unless they are like those below: dmon logs can start mid-page."""
    head = list(islice(rows, HEAD_ROWS))
    width = usual_width(row for row, _ in head if _numbers_in(row))
    start = next((at for at, (row, _) in enumerate(head) if _are_readings(row, width)), 0)
    # The one nearest to the first readings, since a title may hold the word `power` too.
    first = next((at for at in (*reversed(range(start)), *range(start, len(head))) if head[at][1]), None)
    if first is None and start and len(above := head[start - 1][0].cells) == width <= 2 * sum(map(bool, above)):
        first = start - 1  # Its headings are all unknown.
    announced = header = [] if first is None else head[first][0].cells
    yield from ((header, row) for row, _ in head[: first or 0] if _are_readings(row, width))
    for row, is_header in chain(head[0 if first is None else first + 1 :], rows):
        if is_header:
            announced = row.cells
        else:
            # A torn header does not fit the row below it.
            announced = header = announced if len(announced) == len(row.cells) else header
            yield header, row


def _with_shared_stamps(rows: Iterator[Row]) -> Iterator[Row]:
    """`echo "$(date),$(nvidia-smi ...)"` stamps only the first GPU of each round."""
    head = list(islice(rows, HEAD_ROWS))
    width, stamp = len(head[0].cells), head[0].cells[0]

    def lacks_stamp(row: Row) -> bool:
        return len(row.cells) == width - 1 and not STAMP.fullmatch(row.cells[0])

    is_shared = STAMP.fullmatch(stamp) and sum(map(lacks_stamp, head)) >= max(len(head) / 3, 2)
    for row in chain(head, rows):
        stamp = stamp if is_shared and lacks_stamp(row) else row.cells[0]
        yield row._replace(cells=[stamp, *row.cells]) if is_shared and lacks_stamp(row) else row


def _numbers_in(row: Row) -> int:
    return sum(bool(_NUMERIC_CELL.match(cell)) for cell in row.cells)


def _are_readings(row: Row, width: int) -> bool:
    return len(row.cells) == width and _numbers_in(row) >= min(width, 2)
