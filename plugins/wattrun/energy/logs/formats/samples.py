"""Tables of samples: from nvidia-smi, dcgmi, Weights & Biases or a wrapper script, or as the user states."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from wattrun.data.numbers import Mark
from wattrun.energy.logs.integration import Figure, Zone
from wattrun.energy.logs.quantities import GAUGES, GPU_BUSY, MAX_WATTS, Figures, figures_of, new_curves
from wattrun.energy.logs.stated import Stated, option
from wattrun.energy.logs.tables.boards import Boards, boards_of
from wattrun.energy.logs.tables.cells import BYTES, NAN, WATTS, number
from wattrun.energy.logs.tables.clock import Clock
from wattrun.energy.logs.tables.grid import Grid, grid_of
from wattrun.energy.logs.tables.layout import Column, columns_to_read, find_clock
from wattrun.energy.logs.tables.splitting import HEAD_ROWS, Table
from wattrun.energy.logs.text import Notes
from wattrun.errors import InputError

BATCH_ROWS = 8192

Sample = tuple[int, float, str, list[float]]
"""Line, time, the device's number and a value for each column that is read."""


def format_of(table: Table, stated: Stated) -> str:
    names = set(table.names)
    if stated.power:
        return "table"
    if {"gpu", "pwr"} <= names and (table.separator is None or "gtemp" in names):
        return "dmon"
    return "dcgmi" if "entity" in names else "wandb" if any("systemgpu" in name for name in names) else "nvidia-smi"


def read_samples(tables: Iterable[Table], stated: Stated, notes: Notes) -> Figures:
    curves = new_curves()
    peaks: dict[str, float] = defaultdict(float)
    names: dict[str, dict[str, str]] = {}
    zone: Zone = None
    for segment, table in enumerate(tables):
        grid = grid_of(table)
        columns, clock = columns_to_read(grid, stated), find_clock(grid, stated)
        _check_readings(grid, columns)
        boards = boards_of(grid, clock, any(column.device for column in columns), stated, notes)
        samples = _samples(table, grid, columns, clock or _interval(table, stated, notes), boards, notes)
        for batch in _whole_rounds(samples):
            lines, times, numbers, values, rounds = map(np.array, zip(*batch, strict=True))
            for board in np.unique(numbers):
                own = numbers == board
                values[np.ix_(own, _repeated(columns, boards, board))] = NAN
                for column, readings in zip(columns, values[own].T, strict=True):
                    name = column.role + _device(column, boards, board, columns)
                    curves[name].add(times[own], readings, lines[own], segment)
                    names[name] = boards.names[board] | ({"index": column.device} if column.device else {})
            for role in {column.role for column in columns}:
                readings = values[:, [column.role == role for column in columns]]
                sums, counts = (np.bincount(rounds, np.nansum(part, axis=1)) for part in (readings, readings >= 0))
                peaks[role] = max(peaks[role], (sums / np.maximum(counts, 1) if role == GPU_BUSY else sums).max())
        if clock and stated.interval:
            notes.warn("The log has times of its own, so the interval that was given is not used.")
        zone = clock.zone if clock else None
    figures = figures_of(curves, zone, notes, names)
    if silent := [name for name in curves if name[3:].isdigit() and name not in figures]:
        notes.warn(f"There is no power reading for {', '.join(silent)}, so the total leaves it out.")
    return _combined(figures, peaks)


def _check_readings(grid: Grid, columns: list[Column]) -> None:
    power = [column.at for column in columns if column.role not in GAUGES]
    if not any(map(grid.values, power)) and len(grid.rows) < HEAD_ROWS / 2:
        name, cell = grid.name(power[0]), grid.rows[0][power[0]]
        raise InputError(f"it holds no power readings: the column {name} has cells such as {cell[:40]!r}.")


def _interval(table: Table, stated: Stated, notes: Notes) -> float:
    if stated.interval:
        return stated.interval
    if format_of(table, stated) != "dmon":
        raise InputError(
            f"it has no time column that is known. Name it with {option('time')}, "
            f"or give the time between samples with {option('interval')}."
        )
    notes.warn("The log holds no times, so dmon's default interval of 1 s is assumed. Use --interval for another.")
    return 1


def _device(column: Column, boards: Boards, board: str, columns: list[Column]) -> str:
    """Where each of several machines has columns for each GPU, the numbers run on from one machine to the next."""
    if column.device is None:
        return board
    return str(int(column.device) + list(boards.names).index(board) * (max(int(c.device or 0) for c in columns) + 1))


def _repeated(columns: list[Column], boards: Boards, board: str) -> list[bool]:
    """A machine's own power stands again in each of its GPUs' rows, and is read from the first one's."""
    host = boards.names[board].get("host")
    is_first = board == next(number for number, names in boards.names.items() if names.get("host") == host)
    by_gpu = any(column.role == "gpu" and column.device is None for column in columns)
    return [by_gpu and not is_first and column.role not in ("gpu", *GAUGES) for column in columns]


def _samples(
    table: Table, grid: Grid, columns: list[Column], clock: Clock | float, boards: Boards, notes: Notes
) -> Iterator[Sample]:
    """`clock` is the seconds between samples, in a table without times."""
    width, time_of = len(grid.header), clock.reader() if isinstance(clock, Clock) else lambda _: 0.0
    rounds: dict[str, int] = defaultdict(int)
    # Cut off inside its last cell, a row can still look whole: 387.26 becomes 38.
    ends_in_reading = any(column.at == width - 1 for column in columns)
    shortest_end = min((len(cells[-1].lstrip("0123456789")) for cells in grid.rows[:-1]), default=0)
    for line, cells, is_cut in table.rows:
        is_whole = len(cells) >= width and not any(cells[width:])
        is_torn = not is_whole or (is_cut and ends_in_reading and len(cells[-1].lstrip("0123456789")) < shortest_end)
        if is_torn or (time := time_of(cells)) is None:
            notes.skip(line)
            continue
        values = [_value(cells[column.at], column, grid.mark) for column in columns]
        if None in values:
            notes.skip(line)
            if boards.in_turn == 1 and all(value is None or value != value for value in values):
                continue
        board = boards.number(cells)
        rounds[board] += 1
        time = time if isinstance(clock, Clock) else rounds[board] * clock
        yield line, time, board, [NAN if value is None else value for value in values]


def _value(cell: str, column: Column, mark: Mark | None) -> float | None:
    """NaN for no reading, and None for a garbled one."""
    value, unit = number(cell, mark) or (-1, "")
    if column.role in GAUGES:
        value *= BYTES.get(unit, column.unit)
        return value if 0 <= value < 1e18 else NAN
    value *= WATTS.get(unit, -1) if unit else column.unit
    return None if value < 0 or value > MAX_WATTS else value


def _whole_rounds(samples: Iterator[Sample]) -> Iterator[list[tuple[int, float, str, list[float], int]]]:
    """Batches of samples, each with the number of its round. A round ends when a device comes again."""
    batch: list[tuple[int, float, str, list[float], int]] = []
    seen: set[str] = set()
    round_number = 0
    for sample in samples:
        if sample[2] in seen:
            seen.clear()
            round_number += 1
            if len(batch) >= BATCH_ROWS:
                yield batch
                batch, round_number = [], 0
        seen.add(sample[2])
        batch.append((*sample, round_number))
    if batch:
        yield batch


def _combined(figures: Figures, peaks: dict[str, float]) -> Figures:
    """Add up each quantity's devices. Only the GPUs' power is also kept apart."""
    combined = {name: figure for name, figure in figures.items() if name[3:].isdigit()}
    for role, peak in peaks.items():
        if parts := [figure for name, figure in figures.items() if name.removeprefix(role).isdigit()]:
            seconds = max(part.seconds for part in parts)
            area = sum(part.area or 0 for part in parts) / (len(parts) if role == GPU_BUSY else 1)
            # Rows that are sorted by GPU hold no rounds, so the peak of their sum is not known.
            is_peak = area <= peak * seconds * 1.001
            spans = tuple(span for part in parts for span in part.spans)
            combined[role] = Figure(area if seconds else None, seconds, float(peak) if is_peak else None, spans=spans)
    return combined
