"""Times, as tools print them and as spreadsheets save them."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from wattrun.data.numbers import Mark
from wattrun.energy.logs.integration import Floats, Zone
from wattrun.energy.logs.tables.cells import SECONDS, number, value_of
from wattrun.errors import InputError

HOUR, DAY = 3600, 86_400
# From 2008 to 2039, so that a count in one unit is no date in another.
_EPOCH_SECONDS = (1.2e9, 2.2e9)

_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)[-_T]?([0-2]\d[0-5]\d[0-5]\d(?:\.\d+)?)")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?")
_MINUTES_AND_SECONDS = re.compile(r"\d\d?:\d\d[.,]\d+")
_DATED = re.compile(r"(.*?)[ T_,]+(\d\d?:\d\d.*)")
_ZONE = re.compile(r":\d\d[.,\d]* ?(Z|UTC|GMT|[-+]\d\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Clock:
    columns: list[int]
    """One, or the parts of a date and a time."""
    zone: Zone
    unit: float | None = None
    """Seconds for each count, in a column of numbers."""
    mark: Mark | None = None
    turns_after: int = 0
    """The seconds after which a clock without dates starts again."""

    def stamp(self, cells: list[str]) -> str:
        return " ".join(cells[at] for at in self.columns).strip("[]")

    def times(self, rows: list[list[str]]) -> Floats:
        return np.array([time for time in map(self.reader(), rows) if time is not None])

    def reader(self) -> Callable[[list[str]], float | None]:
        """Gives the seconds of each row, in the file's order, and None for a garbled stamp."""
        now, previous = 0.0, (0.0, 0.0)

        def written(cells: list[str]) -> float | None:
            nonlocal now, previous
            if (readings := _readings(self.stamp(cells))) is None:
                return None
            # Whether 04/03 is in March matters only at midnight, when just one reading follows on.
            step = min(readings[0] - previous[0], readings[1] - previous[1], key=abs) if now else readings[0]
            if now and self.turns_after and abs(step) > self.turns_after / 2:
                step -= self.turns_after * np.sign(step)
            now, previous = now + step, readings
            return now

        return written if self.unit is None else self._counted

    def _counted(self, cells: list[str]) -> float | None:
        value, unit = number(self.stamp(cells), self.mark) or (0, "?")
        seconds = value * (SECONDS.get(unit, np.nan) if unit else self.unit or 1)
        return seconds if (_EPOCH_SECONDS[0] if self.zone else -1e12) < seconds < 1e12 else None


def clock_of(
    columns: list[int], rows: list[list[str]], mark: Mark | None, unit: float | None, default_unit: float | None
) -> Clock:
    """Raises InputError if the stamps cannot be read, or can be read in two ways."""
    stamps = [stamp for stamp in map(Clock(columns, None).stamp, rows) if re.search(r"\d", stamp)] or [""]
    stamp = stamps[len(stamps) // 2]
    if _MINUTES_AND_SECONDS.fullmatch(stamp):
        clock = Clock(columns, None, turns_after=HOUR)
    elif re.fullmatch(r"\d\d?:\d\d", stamp):
        raise InputError(f"times such as {stamp} could be hours and minutes, or minutes and seconds.")
    elif re.fullmatch(r"[\d:.,]+( ?[AP]M)?", stamp, re.IGNORECASE) and ":" in stamp:
        clock = Clock(columns, None, turns_after=DAY)
    elif ":" in stamp or _COMPACT.fullmatch(stamp):
        clock = Clock(columns, "utc" if _ZONE.search(stamp) else "local")
    else:
        clock = _counter(columns, stamps, mark, unit, default_unit)
    times = clock.times(rows)
    if len(times) < len(stamps) / 2:
        raise InputError(f"the times cannot be read, such as {(stamp or clock.stamp(rows[0]))[:60]!r}.")
    # Rounded by a spreadsheet, a stamp stays for longer than one round of GPUs takes.
    is_rounded = not re.search(r":\d\d[:.,]|^\d+([.,]\d+)?$", stamp) and not (np.diff(times) % 60).any()
    if is_rounded and len(set(times)) < len(times):
        raise InputError(f"times such as {stamp[:60]} have lost their seconds.")
    return clock


def _counter(
    columns: list[int], stamps: list[str], mark: Mark | None, unit: float | None, default_unit: float | None
) -> Clock:
    counts = [value for stamp in stamps if (value := value_of(stamp, mark)) == value]
    if not counts:
        return Clock(columns, None, 1, mark)
    least = np.quantile(counts, 0.25, method="lower")
    for each in [unit] if unit else (1, 1e-3, 1e-6, 1e-9):
        if _EPOCH_SECONDS[0] < least * each < _EPOCH_SECONDS[1]:
            return Clock(columns, "utc", each, mark)
    if not unit and 40_000 < least < 60_000 and np.ptp(counts) < len(counts) / 1000:
        unit = DAY  # A spreadsheet's count of days. As seconds, the samples would be under a millisecond apart.
    if not (unit or default_unit or not stamps[0][-1:].isdigit()):
        raise InputError(f"times such as {stamps[0][:60]} are no dates, and have no unit, as elapsed_ms would.")
    return Clock(columns, None, unit or default_unit or 1, mark)


def _readings(stamp: str) -> tuple[float, float] | None:
    """Seconds with the month read first, and with the day first."""
    try:
        seconds = _epoch(datetime.fromisoformat(stamp.replace("/", "-")))
    except ValueError:
        return _spelt_out(stamp) if len(stamp) < 64 else None
    return seconds, seconds


@lru_cache(maxsize=256)
def _spelt_out(stamp: str) -> tuple[float, float] | None:
    if compact := _COMPACT.fullmatch(stamp):
        return _parse(f"{compact[1]}T{compact[2]}")
    stamp = f"0:{stamp.index(':') % 2 * '0'}{stamp}" if _MINUTES_AND_SECONDS.fullmatch(stamp) else stamp
    date, time = dated.groups() if (dated := _DATED.fullmatch(stamp)) else ("1970-01-02", stamp)
    if not (plain := _TIME_OF_DAY.fullmatch(time)):
        return None if ":" not in time or _MINUTES_AND_SECONDS.fullmatch(time) else _parse(stamp)
    # The date is parsed once a day, since the general parser is slow.
    day, seconds = _parse(date), int(plain[1]) * HOUR + int(plain[2]) * 60 + float((plain[3] or "0").replace(",", "."))
    return day and (day[0] + seconds, day[1] + seconds)


@lru_cache(maxsize=256)
def _parse(text: str) -> tuple[float, float] | None:
    from dateutil import parser

    with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
        start = datetime(1972, 1, 2)  # noqa: DTZ001
        month_first, day_first = (parser.parse(text, default=start, dayfirst=first) for first in (False, True))
        return _epoch(month_first), _epoch(month_first if text[:4].isdigit() else day_first)
    return None


def _epoch(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
