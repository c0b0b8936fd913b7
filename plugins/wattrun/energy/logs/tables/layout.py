"""Settle which columns of a table to read: those that the user names, or else those with known headings."""

import re
from dataclasses import dataclass, replace
from statistics import median

from wattrun.energy.logs.quantities import CHANNELS, GAUGES, GPU_MEMORY
from wattrun.energy.logs.stated import Stated, option
from wattrun.energy.logs.tables.cells import SECONDS, WATTS
from wattrun.energy.logs.tables.clock import Clock, clock_of
from wattrun.energy.logs.tables.grid import Grid
from wattrun.energy.logs.tables.headings import Heading, may_be_power, says_gpu, unit_in
from wattrun.errors import InputError

MAX_BARE_WATTS = 5000


@dataclass(frozen=True)
class Column:
    at: int
    role: str
    """A power channel or a gauge."""
    unit: float
    device: str | None
    """None if each row says which device it is about."""


def columns_to_read(grid: Grid, stated: Stated) -> list[Column]:
    power = _stated_power(grid, stated) if stated.power else _known_power(grid)
    gauges = _best(grid, [(at, heading) for at, heading in grid.headings.items() if heading.role in GAUGES])
    for at, heading in power:
        if (
            not heading.unit
            and not grid.cells(at)[0][-1:].isalpha()
            and median(grid.values(at) or [0]) > MAX_BARE_WATTS
        ):
            raise InputError(
                f"the column {grid.name(at)} has no unit, and is large for watts. "
                f"Give its unit with {option('power')}, as in {heading.role}={grid.name(at)}:mW."
            )
    return [
        Column(at, heading.role, heading.unit or (2**20 if heading.role == GPU_MEMORY else 1), heading.device)
        for at, heading in power + gauges
    ]


def find_clock(grid: Grid, stated: Stated) -> Clock | None:
    """None if the stated interval has to stand in, or the table has no time column."""
    dates, times = grid.having("date"), grid.having("time")
    units = {at: grid.headings[at].unit for at in times}
    if stated.time:
        at, unit = grid.find(stated.time, SECONDS)
        times, units = [at], {at: unit or unit_in(grid.name(at), SECONDS) or units.get(at)}
    clocks, causes = [], []
    for at in times or [at for at in dates if not re.fullmatch(r"\d{8}", grid.cells(at)[0])]:
        # A time of day goes with the date beside it.
        parts = [*dates, at] if at not in dates and re.match(r"\d\d?:", grid.cells(at)[0]) else [at]
        try:
            clocks.append(clock_of(parts, grid.rows, grid.mark, units.get(at), default_unit=1 if stated.time else None))
        except InputError as error:
            causes.append(str(error))
    if causes and not clocks and (stated.time or not stated.interval):
        raise InputError(
            f"{causes[0]} Write them in ISO 8601, name a column of seconds with {option('time')}, "
            f"or give the time between samples with {option('interval')}."
        )
    return min(clocks, key=lambda clock: clock.zone is None, default=None)


def _stated_power(grid: Grid, stated: Stated) -> list[tuple[int, Heading]]:
    power = []
    for channel, column in stated.power.items():
        at, unit = grid.find(column, WATTS)
        role = channel.rstrip("0123456789")
        power.append((at, Heading(role, unit or unit_in(grid.name(at), WATTS), channel.removeprefix(role) or None)))
    return _best(grid, power)


def _known_power(grid: Grid) -> list[tuple[int, Heading]]:
    power = [(at, heading) for at, heading in grid.headings.items() if heading.role in CHANNELS]
    if not any(map(says_gpu, grid.header)):
        power = [(at, heading) for at, heading in power if heading.role != "gpu"]
    advice = f"Name the columns to read with {option('power')}."
    unknown = [name for at, name in enumerate(grid.header) if may_be_power(name) and at not in dict(power)]
    if unknown:
        raise InputError(f"it is not known which device the column {unknown[0][:80]} is about. {advice}")
    if not power:
        raise InputError(f"no power column is known among: {grid.listing()}. {advice}")
    if repeated := [at for at, heading in power if sum(_same(heading, other) for _, other in power) > 1]:
        places = " and ".join(f"{at + 1} ({grid.name(at)[:80]})" for at in repeated[:2])
        raise InputError(f"the columns {places} could be one device or two. {advice}")
    return _best(grid, power)


def _same(one: Heading, other: Heading) -> bool:
    return replace(one, unit=None) == replace(other, unit=None)


def _best(grid: Grid, columns: list[tuple[int, Heading]]) -> list[tuple[int, Heading]]:
    """One column for each quantity. Beside columns for each device, one for them all would count twice."""
    itemised = {heading.role for _, heading in columns if heading.device}
    best: dict[tuple[str, str | None], tuple[int, Heading]] = {}
    for at, heading in sorted(columns, key=lambda column: (not grid.values(column[0]), column[1].rank)):
        if heading.device or heading.role not in itemised:
            best.setdefault((heading.role, heading.device), (at, heading))
    return list(best.values())
