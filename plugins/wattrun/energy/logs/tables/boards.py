"""Tell which device each row of a table is about. Taking several for one would divide the energy by their number."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from wattrun.energy.logs.integration import Floats
from wattrun.energy.logs.quantities import check_gpu_count
from wattrun.energy.logs.stated import Stated, option
from wattrun.energy.logs.tables.cells import value_of
from wattrun.energy.logs.tables.clock import Clock
from wattrun.energy.logs.tables.grid import Grid
from wattrun.energy.logs.tables.headings import bare
from wattrun.energy.logs.text import Notes
from wattrun.errors import InputError

MAX_IN_TURN = 16
ROUND_SIZES = range(2, MAX_IN_TURN + 1)
MOMENT_SECONDS = 0.05

# `gpu` can also be a percentage, and a `device` need not be a GPU.
_LOOSE_NAMES = ("gpu", "device", "card")
_INDEX = re.compile(r"(?:gpu|card|cuda)?[ _:]?([0-9]{1,3})(?:\.0*)?", re.IGNORECASE)


@dataclass
class Boards:
    """Gives each row's device its number, in the file's order."""

    naming: dict[str, int]
    """The columns that tell devices apart, by role."""
    in_turn: int = 1
    """How many devices take turns, where no column names them."""
    names: dict[str, dict[str, str]] = field(default_factory=dict)
    """What the log calls each device, by its number."""
    _numbers: dict[tuple[object, ...], str] = field(default_factory=dict)
    _rows: int = 0

    def number(self, cells: list[str]) -> str:
        key = (self._rows % self.in_turn, *(cells[at] for at in self.naming.values()))
        self._rows += 1
        if key not in self._numbers:
            check_gpu_count(len(self._numbers) + 1)
            names = {role: cells[at] for role, at in self.naming.items()}
            if index := _INDEX.fullmatch(names.get("index", "")):
                names["index"] = str(int(index[1]))
            wishes = [names["index"]] if index else []
            free = (number for numbers in (wishes, map(str, count())) for number in numbers if number not in self.names)
            self._numbers[key] = next(free)
            self.names[self._numbers[key]] = names
        return self._numbers[key]


def boards_of(grid: Grid, clock: Clock | None, is_wide: bool, stated: Stated, notes: Notes) -> Boards:
    """`is_wide`: the table has columns for each device."""
    hosts = dict(zip(["host"], grid.having("host"), strict=False))
    if stated.device:
        return Boards(hosts | {"index": grid.find(stated.device, {})[0]})
    steps = np.abs(np.diff(clock.times(grid.rows))) if clock else np.empty(0)
    naming = {grid.headings[at].role: at for at in grid.having("uuid", "serial", "bus") if _is_filled(grid.cells(at))}
    naming |= zip(["index"], (at for at in range(len(grid.header)) if _is_index(grid, at, steps)), strict=False)
    if naming or is_wide:
        return Boards(hosts | naming)
    if stated.gpus:
        return Boards(hosts, stated.gpus)
    one_host = [cells for cells in grid.rows if all(cells[at] == grid.rows[0][at] for at in hosts.values())]
    return Boards(hosts, _gpus_in_turn(Grid(grid.header, one_host, grid.mark), clock, notes))


def _is_filled(cells: list[str]) -> bool:
    return sum(bool(re.search(r"\d|^GPU-", cell)) for cell in cells) > len(cells) / 2


def _is_index(grid: Grid, at: int, steps: Floats) -> bool:
    name, cells = bare(grid.header[at]), grid.cells(at)
    rows_each = Counter(cells)
    size = len(rows_each)
    if at not in grid.having("index"):
        counts_round = not name and 1 < size < len(cells) and cells == [str(row % size) for row in range(len(cells))]
        return counts_round and bool(not len(steps) or np.quantile(steps, 0.25) < 1)
    if name not in ("index", "idx", *_LOOSE_NAMES):
        return _is_filled(cells)
    # `index` can also count rows.
    is_one_round = len(steps) > 0 and steps.sum() < MOMENT_SECONDS
    numbered = [rows for cell, rows in rows_each.items() if (n := _INDEX.fullmatch(cell)) and int(n[1]) < MAX_IN_TURN]
    if sum(numbered) <= 0.9 * len(cells) or not (size <= len(cells) * 2 / 3 or is_one_round):
        return False
    return name not in _LOOSE_NAMES or 2 * min(numbered) >= max(numbered)


def _gpus_in_turn(grid: Grid, clock: Clock | None, notes: Notes) -> int:
    """nvidia-smi prints all GPUs within moments of each other, and then sleeps. Any other rhythm has two readings."""
    steps = np.abs(np.diff(clock.times(grid.rows))) if clock else np.zeros(0)
    short, long = np.quantile(steps, [0.4, 0.97]) if len(steps) else (0, 0)
    if clock and short < MOMENT_SECONDS <= long and any("powerdraw" in bare(name) for name in grid.header):
        sleeps = np.flatnonzero(np.concatenate([[True], steps > 0.4 * long, [True]]))
        sizes = Counter(np.diff(sleeps).tolist())
        size, rounds = sizes.most_common(1)[0]
        # One GPU that is read more often than its clock ticks also gives bursts.
        is_finer = long > 1.5 or re.search(r"[.,]\d{3}", clock.stamp(grid.rows[0]))
        if size in ROUND_SIZES and rounds > max(0.8 * sizes.total(), 1) and is_finer:
            notes.warn(f"No column names the GPU. The rows come in rounds of {size}, which are {size} GPUs.")
            return size
    is_uneven = 5 * short < long and short < (1 if len(steps) > 8 else MOMENT_SECONDS)
    is_named = any(bare(name) in _LOOSE_NAMES and len(set(grid.cells(at))) > 1 for at, name in enumerate(grid.header))
    if is_uneven or is_named or (short < MOMENT_SECONDS and _values_come_round(grid)):
        raise InputError(
            "its rows could be of one device, or of several in turn. Name the column that tells them apart with "
            f"{option('device')}, or give their number, even if it is 1, with {option('gpus')}."
        )
    return 1


def _values_come_round(grid: Grid) -> bool:
    """Whether some column is much more like the row one round back than like the row before."""
    values = np.array([[value_of(cell, grid.mark or ".") for cell in cells[:40]] for cells in grid.rows[:400]])
    values = np.nan_to_num(values).clip(-1e18, 1e18)

    def change(lag: int) -> Floats:
        return np.abs(values[lag:] - values[:-lag]).mean(axis=0)

    return any((change(size) < 0.2 * change(1)).any() for size in ROUND_SIZES if 3 * size <= len(values))
