"""A spreadsheet's last row may total the others, and is then not data."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from wattrun.errors import InputError

_LABEL = re.compile(
    r"\W*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt\w*|totale|totaal|somme|suma|average|mean)\W*", re.I
)
_MANY_ROWS = 10


@dataclass(frozen=True)
class Totals:
    uri: str
    stated: bool | None
    """data.totals"""
    features: Sequence[str]
    usual_labels: set[str]
    """What the rows at the head of the file hold more than once."""
    note: Callable[[str], None]

    def left_out(self, tables: Iterator[tuple[pa.Table, Callable[[], list[str]]]]) -> Iterator[pa.Table]:
        """Takes each table with a way to get all the cells of its last row."""
        last, rows, sums = None, 0, dict[str, float]()
        for table, last_cells in tables:
            if len(table):
                if last:
                    yield last[0]
                last, rows = (table, last_cells), rows + len(table)
                for name in self.features:
                    if not pa.types.is_string((column := table[name]).type):
                        sums[name] = sums.get(name, 0) + (pc.sum(column).as_py() or 0)
        if last:
            table, last_cells = last
            values = table.select(self.features).slice(len(table) - 1).to_pylist()[0]
            if self._is_totals(values, sums, rows - 1, last_cells()) if self.stated is None else self.stated:
                self.note(f"The last row of {self.uri} totals the others, and is left out.")
                table = table.slice(0, len(table) - 1)
            yield table

    def _is_totals(
        self, values: dict[str, float | str | None], sums: dict[str, float], rows: int, cells: list[str]
    ) -> bool:
        label = next((cell.strip() for cell in cells if cell.strip()), "")
        labelled = len(cells) > 1 and bool(_LABEL.fullmatch(label)) and label not in self.usual_labels
        numbers = {name: value for name in sums if isinstance(value := values[name], int | float)}
        adds_up = any(numbers.values()) and all(
            math.isclose(value, sums[name] - value, rel_tol=1e-3) for name, value in numbers.items()
        )
        if rows and labelled and (adds_up or all(value in (None, "") for value in values.values())):
            return True
        # A few small whole numbers add up by chance, and so does a flag that is set in one other row.
        telling = [value for value in numbers.values() if value not in (0, 1)]
        unlikely = rows >= _MANY_ROWS or len(telling) > 1 or any(value % 1 for value in telling) or not cells[0].strip()
        if (rows and labelled) or (rows > 1 and adds_up and telling and unlikely):
            raise InputError(
                f"{self.uri}: the last row ({', '.join(cells)[:60]}) looks like the totals of the others. "
                "Set data.totals to true to leave it out, or to false if it is data."
            )
        return False
