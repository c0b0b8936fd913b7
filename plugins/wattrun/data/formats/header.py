"""Find a CSV file's separator and its header, which may lie below a title."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wattrun.data.columns import plain

SEPARATORS = ("\t", ";", ",", "|")
NO_SEPARATOR = "\x1f"
HEAD_LINES, MOST_TITLE_ROWS = 200, 20


@dataclass(frozen=True)
class Header:
    separator: str
    index: int
    """How many records come before it."""
    cells: list[str]
    fit: float = 0
    """The share of the records below that have as many fields."""

    @property
    def names(self) -> list[str]:
        return [cell.strip().strip('"') for cell in self.cells]

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    def has(self, wanted: Sequence[str]) -> bool:
        return set(map(plain, wanted)) <= set(map(plain, self.names))


def find_header(head: Sequence[str], wanted: Sequence[str]) -> Header | None:
    """The first row that names the wanted columns, else the likeliest header. None if the file is blank."""
    tables = [list(_candidates(head, separator)) for separator in SEPARATORS]
    rows = [row for table in tables for row in table]
    if wanted:
        if named := [row for row in rows if row.width > 1 and row.has(wanted) and (row.fit >= 0.5 or not row.index)]:
            return min(named, key=lambda row: (row.index, -row.fit, -row.width))
        if named := [row for row in rows if row.has(wanted)]:
            first = min(named, key=lambda row: (row.index, -row.width))
            # With one column, commas and semicolons are part of the text.
            return first if len(first.cells) > 1 else Header(NO_SEPARATOR, first.index, first.cells)
    firsts = [_first_full_row(table) for table in tables if table]
    return max(firsts, key=lambda row: (row.width > 1 and row.fit, row.width), default=None)


def _first_full_row(table: Sequence[Header]) -> Header:
    """A title fills fewer cells than the header, which names them all but perhaps an index."""
    widths = sorted(row.width for row in table)
    usual = widths[len(widths) // 2] if len(widths) > 4 else widths[-1]
    return next(row for row in table if row.width + (row.width > 0 and not row.names[0]) >= usual)


def _candidates(head: Sequence[str], separator: str) -> Iterator[Header]:
    records = []
    with suppress(csv.Error):
        for index, cells in enumerate(csv.reader(head, delimiter=separator)):
            if any(cell.strip(" \t,;") for cell in cells):
                records.append((index, cells))
    for place, (index, cells) in enumerate(records[:MOST_TITLE_ROWS]):
        below = [len(other) == len(cells) for _, other in records[place + 1 :]]
        yield Header(separator, index, cells, sum(below) / len(below) if below else float(not place))
