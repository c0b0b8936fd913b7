"""Find a CSV file's separator and its header, which may lie below a title."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from wattrun.data.cells import is_numeric
from wattrun.data.columns import plain
from wattrun.data.numbers import is_number

SEPARATORS = ("\t", ";", ",", "|")
NO_SEPARATOR = "\x1f"
HEAD_LINES, MOST_TITLE_ROWS = 200, 20

_NO_WORDS = re.compile(r"\s*(-*|\[.*\]|\(.*\))\s*")

Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    lines: range = range(0)
    """Those that it takes up, from 0."""
    above: Rows = ()
    below: Rows = ()
    """The first rows that are not blank."""
    set_apart: bool = False
    """Whether a blank line comes before it, and none after."""

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.cells)

    @cached_property
    def width(self) -> int:
        return _width(self.cells)

    @property
    def fit(self) -> float:
        """The share of the rows below that have as many fields."""
        same = [len(row) == len(self.cells) for row in self.below]
        return sum(same) / len(same) if same else float(not self.above)

    def has(self, wanted: Sequence[str]) -> bool:
        return len(wanted) <= len(self.cells) and set(map(plain, wanted)) <= set(map(plain, self.names))

    def holds_numbers(self, place: int) -> bool:
        cells = [row[place] for row in self.below if place < len(row) and row[place].strip()]
        return bool(cells) and all(map(is_numeric, cells))

    def is_above_units(self, texts: Sequence[int]) -> bool:
        """Whether the first row has no words in these places, and no number where the rows after it have them."""
        first, rest = dict(enumerate(self.below[0] if self.below else [])), replace(self, below=self.below[1:])
        if any(map(is_number, first.values())) or not all(_NO_WORDS.fullmatch(first.get(at, "")) for at in texts):
            return False
        return any(not is_numeric(cell) and rest.holds_numbers(at) for at, cell in first.items())

    def is_under_a_title(self, names_found: int) -> bool:
        """Else the rows above may be the real header and data, which would be lost."""
        if not (rivals := [row for row in self.above if _width(row) >= self.width]):
            return True
        numbers = {place for row in [*rivals, self.cells] for place, cell in enumerate(row) if is_number(cell)}
        return (self.set_apart or names_found > 1) and not any(map(self.holds_numbers, numbers))


def names_in(cells: Sequence[str]) -> list[str]:
    return [cell.lstrip("\ufeff").strip().strip('"') for cell in cells]


def find_header(head: Sequence[str], wanted: Sequence[str], quotes: bool) -> Header | None:
    """The first row that names the wanted columns, else the first full row. None if the head is blank."""
    tables = [list(_candidates(head, separator, quotes)) for separator in SEPARATORS]
    rows = (row for table in tables for row in table if wanted and row.has(wanted))
    if named := [row for row in rows if row.is_under_a_title(len(wanted))]:
        if wide := [row for row in named if row.width > 1 and (row.fit >= 0.5 or not row.above)]:
            return min(wide, key=lambda row: (row.lines.start, -row.fit, -row.width))
        header = min(named, key=lambda row: (row.lines.start, -row.width))
    elif firsts := [_first_full_row(table) for table in tables if table]:
        header = max(firsts, key=lambda row: (row.width > 1 and row.fit, row.width))
    else:
        return None
    if len(header.cells) > 1:
        return header
    # With one column, commas and semicolons are part of the text.
    below = [row for row in _read(head[header.lines.stop :], NO_SEPARATOR, quotes) if _width(row[1])]
    return replace(header, separator=NO_SEPARATOR, below=[cells for _, cells in below])


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _first_full_row(table: Sequence[Header]) -> Header:
    """A title fills fewer cells than the header, which names them all but perhaps an index."""
    widths = sorted(row.width for row in table)
    usual = widths[len(widths) // 2] if len(widths) > 4 else widths[-1]
    return next(row for row in table if row.width + (row.width > 0 and not row.names[0]) >= usual)


def _read(head: Sequence[str], separator: str, quotes: bool) -> Iterator[tuple[range, list[str]]]:
    reader, start = csv.reader(head, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE), 0
    with suppress(csv.Error):
        for cells in reader:
            yield range(start, start := reader.line_num), cells


def _candidates(head: Sequence[str], separator: str, quotes: bool) -> Iterator[Header]:
    records = [record for record in _read(head, separator, quotes) if any(cell.strip(" \t,;") for cell in record[1])]
    starts, stops = {lines.start for lines, _ in records}, {lines.stop for lines, _ in records}
    rows = [cells for _, cells in records]
    for place, (lines, cells) in enumerate(records[:MOST_TITLE_ROWS]):
        set_apart = lines.start not in stops and lines.stop in starts
        yield Header(separator, cells, lines, rows[:place], rows[place + 1 :], set_apart)
