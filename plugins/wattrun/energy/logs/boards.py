"""Tell which GPU each row of a table is about. Taking several for one would divide the energy by their number."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count, cycle

import numpy as np

from wattrun.energy.logs.cells import NAN, number
from wattrun.energy.logs.headings import LIKELY
from wattrun.energy.logs.integration import Floats
from wattrun.energy.logs.layout import Layout
from wattrun.energy.logs.quantities import check_gpu_count
from wattrun.energy.logs.text import Notes

ROUND_SIZES = range(2, 17)
MOMENT_SECONDS = 0.05

BoardOf = Callable[[list[str]], str]
"""Gives the GPU's index for each row's cells, in the file's order."""


def board_finder(layout: Layout, notes: Notes) -> BoardOf:
    def cells_of(at: int) -> list[str]:
        return [cells[at] for cells in layout.rows]

    times = _times(layout)
    named = sorted((heading.rank, at) for at, heading in layout.headings.items() if heading.role == "identity")
    hosts = [at for at, heading in layout.headings.items() if heading.role == "host" and len(set(cells_of(at))) > 1]
    for rank, at in named:
        if rank < LIKELY and _names_boards(cells_of(at), times):
            return _by_columns([*hosts, at])
    if any(column.gpu for column in layout.columns):
        return _by_columns(hosts)
    steps = np.abs(np.diff(times))
    size = _round_size(layout, steps, notes)
    for rank, at in named:
        boards = len(set(cells_of(at)))
        is_plausible = rank == LIKELY or boards == size or not len(steps) or np.median(steps) < MOMENT_SECONDS
        if is_plausible and boards >= max(size, 2) and _comes_round(cells_of(at), boards):
            return _by_columns([*hosts, at])
    if hosts and size <= len(set(cells_of(hosts[0]))):
        return _by_columns(hosts)
    if size > 1:
        notes.warn(f"No column names the GPU. The rows come in rounds of {size}, which were read as {size} GPUs.")
    turns = cycle(map(str, range(size)))
    return lambda _: next(turns)


def _by_columns(places: Sequence[int]) -> BoardOf:
    known: dict[tuple[str, ...], str] = {}

    def board_of(cells: list[str]) -> str:
        key = tuple(cells[at] for at in places)
        if key not in known:
            check_gpu_count(len(known) + 1)
            value = (number(key[0]) or (NAN, ""))[0] if len(key) == 1 else NAN
            free = next(index for index in map(str, count()) if index not in known.values())
            known[key] = str(int(value)) if value >= 0 else free
        return known[key]

    return board_of


def _names_boards(ids: Sequence[str], times: Floats) -> bool:
    """An `index` that never repeats counts rows, unless the log holds a single round."""
    is_one_round = len(ids) <= ROUND_SIZES[-1] and len(times) > 0 and float(np.ptp(times)) < MOMENT_SECONDS
    return bool(ids[0]) and (len(set(ids)) < len(ids) or is_one_round)


def _comes_round(ids: Sequence[str], size: int) -> bool:
    repeats = [earlier == later for earlier, later in zip(ids, ids[size:], strict=False)]
    return len(ids) >= 2 * size and sum(repeats) > 0.9 * len(repeats)


def _times(layout: Layout) -> Floats:
    stamp = layout.stamp
    times = map(stamp.clock(), map(stamp.text, layout.rows)) if stamp else []
    return np.array([time for time in times if time is not None])


def _round_size(layout: Layout, steps: Floats, notes: Notes) -> int:
    """nvidia-smi prints all GPUs within moments of each other, and then sleeps."""
    for size in ROUND_SIZES:
        rounds = (len(steps) + 1) // size
        if rounds < 2:
            break
        sleep, within = _bursts(steps, size)
        if sleep >= MOMENT_SECONDS > within and (rounds > 2 or size == 2 or within < MOMENT_SECONDS / 10):
            # One GPU, read several times a second but stamped in whole seconds, also gives bursts.
            if sleep not in (1, 60) or (steps % 1).any() or _columns_in_step(layout, size, 0.5):
                return size
            notes.warn(
                f"Each time stands on {size} rows, which were read as one GPU. If there are {size}, add an index."
            )
            break
        # A slow query blurs the bursts, and a loop with no sleep has none. Then the values have to show the rounds.
        is_quick = within < 1 if sleep else np.median(steps) < MOMENT_SECONDS
        if is_quick and rounds >= 20 and _columns_in_step(layout, size, 0.2) >= (1 if sleep else 2):
            return size
    return 1


def _bursts(steps: Floats, size: int) -> tuple[float, float]:
    """The usual step between bursts and within one. The first is 0 unless nearly all bursts have this many rows."""
    sleep = float(np.median(steps[: len(steps) // size * size].reshape(-1, size).max(axis=1)))
    is_sleep = steps > 0.4 * sleep
    sizes = Counter(np.diff(np.flatnonzero(np.concatenate([[True], is_sleep, [True]]))).tolist())
    return (sleep, float(np.median(steps[~is_sleep]))) if sizes[size] > 0.8 * sizes.total() else (0, 0)


def _columns_in_step(layout: Layout, size: int, margin: float) -> int:
    """How many columns are more like the row one round back than like the row before."""
    places = [at for at in range(min(layout.width, 40)) if not (layout.stamp and at in layout.stamp.columns)]
    values = np.array([[(number(cells[at]) or (NAN, ""))[0] for at in places] for cells in layout.rows[:400]])
    values = np.nan_to_num(values).clip(-1e18, 1e18)
    by_round, by_row = (np.abs(values[lag:] - values[:-lag]).mean(axis=0) for lag in (size, 1))
    return int((by_round < margin * by_row).sum())
