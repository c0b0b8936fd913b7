"""CSV and TSV as people and spreadsheets save them. A cell stays as typed, unless the model takes it as a number."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wattrun.data.arrays import texts_to_arrow, to_numpy, whole, with_nulls
from wattrun.data.cells import marked_cells, parse_cells
from wattrun.data.columns import FAULT, Request
from wattrun.data.finding import suffix_of
from wattrun.data.formats.header import names_in
from wattrun.data.formats.layout import Layout, find_layout
from wattrun.data.formats.lines import BLOCK_BYTES, Block, Records, in_parallel, read_blocks
from wattrun.data.formats.totals import Totals
from wattrun.data.numbers import Mark, decimal_mark, plain_number
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source

Cells = dict[int, pa.ChunkedArray | pa.Array]
"""A block's columns, by their places in the file."""


def read_delimited(source: Source, place: Location, request: Request) -> Records | None:
    if not (layout := find_layout(source, place, request)):
        return None
    converter, notes = _Converter(layout, request), list[str]()
    # A block becomes a row group, and a wide table needs more bytes for a useful number of rows.
    blocks = read_blocks(place, min(max(BLOCK_BYTES, len(layout.header.cells) << 14), 8 * BLOCK_BYTES))
    blocks = layout.dialect.in_whole_rows(_below_header(blocks, layout))
    seen = Counter(row[0].strip() for row in layout.header.below)
    usual = {label for label, times in seen.items() if times > 1}
    totals = Totals(place.uri, request.data.totals, [column.name for column in layout.read], usual, notes.append)
    return Records(layout.features, converter.schema, totals.left_out(in_parallel(converter, blocks)), notes)


def _below_header(blocks: Iterator[Block], layout: Layout) -> Iterator[Block]:
    skip = len("".join(layout.top).encode())
    for block in blocks:
        yield Block.of(len(layout.top) + 1, block.content[skip:]) if skip else block
        skip = max(skip - len(block.content), 0)


class _Converter:
    """Arrow reads a block of regular rows. One with a blank, ragged or repeated row is read row by row."""

    def __init__(self, layout: Layout, request: Request) -> None:
        self._layout, self._dialect, self._width = layout, layout.dialect, len(layout.header.cells)
        self._columns = [*layout.read, *layout.copied]
        self.schema = pa.schema([*((column.name, column.type) for column in self._columns), (FAULT, pa.string())])
        self._as_text = {column.place: pa.string() for column in self._columns}
        self._as_numbers = self._as_text | {
            column.place: pa.int64() if column.type == pa.int64() else pa.float64()
            for column in layout.read
            if column.is_numeric
        }
        self._as_numbers |= {column.place: pa.string() for column in layout.copied}
        self._heading = "".join(layout.top[layout.header.lines.start :]).strip().encode()
        self._doubts_quotes = self._dialect.quotes and request.data.quoting == "auto" and b'"' not in self._heading
        self._often_bare = self._dialect.separator in "\t|" or suffix_of(self._dialect.uri) in (".tsv", ".tab")
        self._keeps_empty_rows = request.content == "numbers" and request.data.missing == "nan"

    def __call__(self, block: Block) -> tuple[pa.Table, Callable[[], list[str]]]:
        # Files with decimal commas are the ones that are not separated by commas.
        is_plain = self._dialect.separator == "," or b"." not in block.content
        mark = self._layout.mark or ("." if is_plain else None)
        cells = mark and self._as_numbers != self._as_text and self._by_arrow(block, self._as_numbers, mark)
        if not cells and (self._width == 1 or self._heading not in block.content):
            cells = self._by_arrow(block, self._as_text, ".")
        cells, faults = (cells, {}) if cells else self._row_by_row(block)
        if self._doubts_quotes and b'"' in block.content:
            if len(cells[self._columns[0].place]) != block.lines:
                self._dialect.refuse_swallowed_rows(block, self._width, self._often_bare)
            if self._often_bare:
                self._dialect.refuse_needless_quotes(block)
        return self._table(cells, faults), partial(self._last_cells, block)

    def _by_arrow(self, block: Block, types: dict[int, pa.DataType], mark: Mark) -> Cells | None:
        if self._dialect.spaced:
            return None
        quoted = self._dialect.quotes and b'"' in block.content
        names, wanted = [str(place) for place in range(self._width)], {str(at): kind for at, kind in types.items()}
        step = max(1 << 20, self._width << 12)
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(block.content),
                pa.csv.ReadOptions(use_threads=False, block_size=step, column_names=names),
                pa.csv.ParseOptions(
                    delimiter=self._dialect.separator, quote_char=quoted and '"', newlines_in_values=quoted
                ),
                pa.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=wanted,
                    include_columns=[*wanted],
                    null_values=["", "NA"],
                    decimal_point=mark,
                ),
            )
        except pa.ArrowInvalid:
            return None
        blank = np.ones(len(table), bool)
        for column in table.itercolumns():
            is_blank = pc.match_substring_regex(column, r"^\s*$") if column.type == pa.string() else column.is_null()
            if not (blank := blank & to_numpy(whole(is_blank))).any():
                return dict(zip(types, table.columns, strict=True))
        return None

    def _row_by_row(self, block: Block) -> tuple[Cells, dict[int, str]]:
        rows, faults, needed = list[list[str]](), {}, max(self._as_text) + 1
        for line, cells, lines in self._dialect.rows(block):
            if self._is_row(cells, lines):
                if len(cells) < needed or any(cell.strip() for cell in cells[self._width :]):
                    faults[len(rows)] = f"line {line} has {len(cells)} field(s), and the header has {self._width}"
                rows.append(cells + [""] * (needed - len(cells)))
        return {place: texts_to_arrow([row[place] for row in rows]) for place in self._as_text}, faults

    def _is_row(self, cells: list[str], lines: list[str]) -> bool:
        if self._width == 1:
            return bool(lines[0].strip())
        if not "".join(cells).strip():
            return self._keeps_empty_rows and len(cells) == self._width
        names = self._layout.header.names
        return names_in(cells[:1]) != names[:1] or names_in(cells) != names

    def _table(self, cells: Cells, faults: dict[int, str]) -> pa.Table:
        unparsed = {
            c.name: whole(cells[c.place]) for c in self._columns if c.is_numeric and cells[c.place].type == "string"
        }
        mark = self._layout.mark or self._own_mark(unparsed)
        columns = []
        for column in self._columns:
            values = cells[column.place]
            if column.name in unparsed:
                values, wrong = parse_cells(unparsed[column.name], mark, column.type == pa.int64())
                faults = {row: f"{column.name} {problem}" for row, problem in wrong.items()} | faults
            columns.append(values.cast(column.type, safe=False))
        reasons = pa.nulls(rows := len(columns[0]), pa.string())
        if faults:
            is_sound = np.isin(np.arange(rows), list(faults), invert=True)
            reasons = with_nulls(texts_to_arrow([faults.get(row, "") for row in range(rows)]), is_sound)
        return pa.Table.from_arrays([*columns, reasons], schema=self.schema)

    def _own_mark(self, unparsed: dict[str, pa.Array]) -> Mark | None:
        """The decimal mark that this block proves. Without one, no cell may depend on it."""
        marked = {cell: name for name, column in unparsed.items() for cell in marked_cells(column)}
        if mark := decimal_mark(marked):
            return mark
        for cell, name in marked.items():
            if plain_number(cell, ".") and plain_number(cell, ",") and ("," in cell or self._dialect.separator != ","):
                raise InputError(
                    f"{self._dialect.uri}: {cell!r} in the column {name} could have a decimal mark or a thousands "
                    "separator. Save the file with commas between fields, decimal points and no thousands separators."
                )
        return None

    def _last_cells(self, block: Block) -> list[str]:
        content = block.content.rstrip(f" \r\n{self._dialect.separator}".encode())
        line = content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :].decode()
        cells = next(csv.reader([line], delimiter=self._dialect.separator), [])
        return cells + [""] * (self._width - len(cells))
