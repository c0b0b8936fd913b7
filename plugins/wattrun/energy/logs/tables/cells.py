"""A cell's number and unit."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from wattrun.data.numbers import Mark, decimal_mark, parse_number

NAN = math.nan

WATTS: dict[str, float] = {"w": 1, "watt": 1, "watts": 1, "mw": 1e-3, "milliwatts": 1e-3, "uw": 1e-6, "kw": 1e3}
BYTES: dict[str, float] = {"bytes": 1, "kib": 2**10, "mib": 2**20, "mb": 2**20, "gib": 2**30, "gb": 2**30}
SECONDS: dict[str, float] = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3}
SECONDS |= {"s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600, "days": 86_400}

_NUMBER_AND_UNIT = re.compile(r"(.{0,60}[\d.,]) ?([a-z%]{0,12})")
_MISSING = re.compile(r"\[\D*\]|n/?a|nan|none|null|not supported|err!?|#n/a|-*|\u2014")


@lru_cache(maxsize=1 << 14)
def number(cell: str, mark: Mark | None) -> tuple[float, str] | None:
    """A cell's value and unit. The value is NaN for a tool's "no reading", and None stands for anything else."""
    text = unicodedata.normalize("NFKC", cell).lower().strip().replace("\N{GREEK SMALL LETTER MU}", "u")
    if _MISSING.fullmatch(text):
        return NAN, ""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    value = parse_number(match[1], mark) if match else None
    return (value, match[2]) if match and value is not None and math.isfinite(value) else None


def mark_of(cells: Iterable[str], separator: str | None) -> Mark | None:
    """The decimal mark, or None where each cell has to show it. Tools write points, and spreadsheets either."""
    numbers = [match[1] for cell in cells if (match := _NUMBER_AND_UNIT.fullmatch(cell.lower()))]
    is_from_tool = separator in (",", None) and not any(re.fullmatch(r"\d+,\d+", cell) for cell in numbers)
    return decimal_mark(numbers) or ("." if is_from_tool else None)


def value_of(cell: str, mark: Mark | None) -> float:
    return (number(cell, mark) or (NAN, ""))[0]
