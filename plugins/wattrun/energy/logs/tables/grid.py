"""A table's first whole rows, with a name for each column."""

import re
from dataclasses import dataclass
from functools import cached_property

from wattrun.data.numbers import Mark
from wattrun.energy.logs.tables.cells import value_of
from wattrun.energy.logs.tables.headings import Heading, bare, known
from wattrun.energy.logs.tables.splitting import STAMP, Table, usual_width
from wattrun.errors import InputError

_SMI_STAMP = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}")
_SHAPES = {
    "uuid": r"(GPU|MIG)-.*",
    "pci.bus_id": r"[0-9A-F]{4,8}:[0-9A-F]{2}:[0-9A-F]{2}\.\d",
    "timestamp": rf"{STAMP.pattern}|\d\d?:\d\d\.\d+|\S+ \d\d?:\d\d",
    "date": r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}",
    "power.draw [W]": r"[\d.,]+ ?W",
}


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    mark: Mark | None
    """The decimal mark."""

    @cached_property
    def headings(self) -> dict[int, Heading]:
        return {at: heading for at, name in enumerate(self.header) if (heading := known(name))}

    def having(self, *roles: str) -> list[int]:
        return [at for at, heading in self.headings.items() if heading.role in roles]

    def name(self, at: int) -> str:
        return self.header[at] or str(at + 1)

    def cells(self, at: int) -> list[str]:
        return [cells[at] for cells in self.rows]

    def values(self, at: int) -> list[float]:
        return [value for cell in self.cells(at) if (value := value_of(cell, self.mark)) == value]

    def listing(self) -> str:
        return ", ".join(self.name(at)[:60] for at in range(len(self.header))[:20])

    def find(self, column: str, units: dict[str, float]) -> tuple[int, float | None]:
        """The place of the column that the user names, and the unit that they gave it, if any."""
        name, _, unit = column.rpartition(":")
        if column in self.header or not name or unit.lower() not in units:
            name, unit = column, ""
        places = [at for at, heading in enumerate(self.header) if heading == name]
        places = places or [at for at, heading in enumerate(self.header) if bare(name) in (bare(heading), str(at + 1))]
        if len(places) != 1:
            found = f"{len(places)} columns named {name}, so give one's number" if places else f"no column {name}"
            raise InputError(f"it has {found}. Its columns are: {self.listing()}.")
        return places[0], units.get(unit.lower())


def grid_of(table: Table) -> Grid:
    fits = any(len(row.cells) == len(table.header) for row in table.head)
    width = len(table.header) if fits else usual_width(table.head)
    rows = [row.cells for row in table.head if len(row.cells) == width]
    return Grid(_fitted(table.header, rows) if table.header else _named_by_shape(rows), rows, table.decimal_mark)


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """Rows may end in empty cells, or start with a wrapper's stamp, which can be several words."""
    width = len(rows[0])
    extra = width - len(header)
    if not any(header[width:]) and not any(any(cells[len(header) :]) for cells in rows):
        return (header + [""] * extra)[:width]
    if extra > 0 and STAMP.fullmatch(rows[0][extra - 1]):
        return ["date"] * (extra - 1) + ["timestamp", *header]
    raise InputError(f"its header has {len(header)} columns and its rows {width}, as in: {' | '.join(rows[0])[:200]}.")


def _named_by_shape(rows: list[list[str]]) -> list[str]:
    """For nvidia-smi's `noheader`. Of memory and percentages, none can be told apart."""
    columns = list(zip(*rows, strict=True))
    shapes = dict(_SHAPES)
    if any(map(_SMI_STAMP.fullmatch, rows[0])):
        # With `nounits`, watts alone have two decimals.
        shapes["power.draw [W]"] += r"|\d+\.\d\d"

    def name(cells: tuple[str, ...]) -> str:
        usual = [cell for cell in cells[:50] if len(cell) < 100]
        like = (
            name for name, shape in shapes.items() if sum(bool(re.fullmatch(shape, c)) for c in usual) > len(usual) / 2
        )
        return next(like, "")

    names = list(map(name, columns))
    watts = [at for at, name in enumerate(names) if name == "power.draw [W]"]
    limits = [at for at in watts if not any(re.search(r"[.,]\d*[1-9]", cell) for cell in columns[at])]
    # A limit is a whole number of watts throughout.
    return ["" if at in limits and limits != watts else name for at, name in enumerate(names)]
