"""Numbers as people and spreadsheets write them, with a decimal point or comma, and thousands separators."""

import re
from collections.abc import Iterable
from typing import Literal

from wattrun.errors import InputError

Mark = Literal[".", ","]

_SPACES = " \u00a0\u202f'\u2019"
_THOUSANDS: dict[Mark, str] = {".": f",{_SPACES}", ",": f".{_SPACES}"}
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?", re.A
    )
    for mark, groups in _THOUSANDS.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", groups) for mark, groups in _THOUSANDS.items()}


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark that the cells prove, such as a comma by `1,5`. `1,500` proves nothing, nor do cells that disagree."""
    proven = {next(iter(readings)) for readings in map(_readings, cells) if len(readings) == 1}
    return proven.pop() if len(proven) == 1 else None


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def plain_number(cell: str, mark: Mark | None) -> str | None:
    """The number as Python writes it, or None if the cell is not one. With no mark, the cell must show which it has."""
    readings = _readings(cell)
    if mark:
        return readings.get(mark)
    if len(set(readings.values())) > 1:
        raise InputError(f"{cell.strip()!r} could have a decimal mark or a thousands separator.")
    return next(iter(readings.values()), None)


def parse_number(cell: str, mark: Mark | None) -> float | None:
    plain = plain_number(cell, mark)
    return None if plain is None else float(plain)


def _readings(cell: str) -> dict[Mark, str]:
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    return {mark: text.translate(_TO_PLAIN[mark]) for mark, written in _WRITTEN.items() if written.fullmatch(text)}
