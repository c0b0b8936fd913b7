"""Trapezoids over a stream of samples, in constant memory."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wattrun.energy.logs.text import Notes
from wattrun.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Zone = Literal["local", "utc"] | None
"""What a log's times are in. None if they have no dates."""

GAP_SECONDS = 5
FROZEN_SECONDS = FROZEN_SAMPLES = 60

# A gap is a step over both GAP_SECONDS and ten times the median step, which is known only at the end. So areas are
# kept apart by the length of their step, in bins 4% wide, and the bins that turn out to be gaps are dropped.
_BINS_PER_DECADE = 64
_GAP_BIN = 7 * _BINS_PER_DECADE
_BINS = 16 * _BINS_PER_DECADE


@dataclass(frozen=True)
class Span:
    """When one device was read, in seconds since the epoch."""

    start: float
    end: float
    zone: Zone
    names: dict[str, str]
    """Whichever of its host, index, UUID, serial and bus the log gives."""


@dataclass(frozen=True)
class Figure:
    """One quantity over a whole log."""

    area: float | None
    """Its integral over the covered time: joules, for watts. None if no time is covered."""
    seconds: float
    peak: float | None
    estimated: bool = False
    spans: tuple[Span, ...] = ()
    """Empty if the log has no dates."""

    @property
    def mean(self) -> float | None:
        if self.area is None or not self.seconds:
            return self.peak
        return self.area / self.seconds


class Curve:
    """Takes one quantity's samples in the file's order, a batch at a time."""

    def __init__(self) -> None:
        # The second half of the bins is for steps back in time.
        self._counts, self._seconds, self._areas = np.zeros((3, 2 * _BINS))
        self._first_lines = np.full(2 * _BINS, np.inf)
        self._last = np.empty((4, 0))
        self._peak, self._start, self._end = 0.0, np.inf, -np.inf
        self._run = self._longest_run = (0.0, 0.0, 0.0)
        """Seconds, steps and value of a stretch in which the value stands still."""

    def add(self, times: Floats, values: Floats, lines: Ints, segments: Ints | int = 0) -> None:
        """A value of NaN is a missing reading. Nothing is counted between samples of different `segments`."""
        samples = np.array([times, values, lines, np.broadcast_to(segments, len(times))], float)
        if np.isnan(values).any():
            samples = samples[:, ~np.isnan(values)]
        if not samples.size:
            return
        times, values, line, segment = samples = np.concatenate([self._last, samples], axis=1)
        self._last, self._peak = samples[:, -1:].copy(), max(self._peak, values.max())
        self._start, self._end = min(self._start, times.min()), max(self._end, times.max())
        steps = np.diff(times)
        steps[(segment[1:] != segment[:-1]) & (steps > 0)] = 0
        seconds = np.abs(steps)
        bins = np.ceil(np.log10(np.maximum(seconds, 1e-9) / GAP_SECONDS) * _BINS_PER_DECADE).astype(int)
        bins = np.clip(bins + _GAP_BIN, 0, _BINS - 1) + _BINS * (steps < 0)
        self._counts += np.bincount(bins, seconds > 0, 2 * _BINS)
        self._seconds += np.bincount(bins, seconds, 2 * _BINS)
        self._areas += np.bincount(bins, seconds * (values[1:] + values[:-1]) / 2, 2 * _BINS)
        np.minimum.at(self._first_lines, bins, line[1:])
        self._follow_runs(values, seconds)

    def figure(self, zone: Zone, names: dict[str, str]) -> Figure | None:
        """None if there was no reading at all."""
        covered, _, _ = self._sorted_bins()
        seconds = float(self._seconds[covered].sum())
        area = float(self._areas[covered].sum()) if seconds else None
        spans = (Span(self._start, self._end, zone, names),) if zone and seconds else ()
        return Figure(area, seconds, float(self._peak), spans=spans) if self._last.size else None

    def check_clock(self, notes: Notes) -> None:
        covered, gaps, back = self._sorted_bins()
        gap_count, back_count = (int(self._counts[bins].sum()) for bins in (gaps, back))
        if back_count:
            line, seconds = self._first_lines[back].min(), self._seconds[covered].sum()
            usual_gap = max(GAP_SECONDS, 2 * seconds / max(self._counts[covered].sum(), 1))
            is_hour = np.abs(self._seconds[back] - 3600 * self._counts[back]) <= usual_gap * self._counts[back]
            # Beyond a clock's small corrections and the end of daylight saving, some time would count twice.
            if self._seconds[back][~is_hour].sum() > seconds / 100:
                raise InputError(
                    f"the rows are not in order of time, starting at line {line:.0f}. "
                    "Sort them, or split the file if it joins several logs."
                )
            notes.warn(
                f"The clock steps back at line {line:.0f}{_and_more(back_count)}, as when daylight saving ends. "
                "The samples on both sides count; the step between them does not."
            )
        if gap_count:
            notes.warn(
                f"There is a gap before line {self._first_lines[gaps].min():.0f}{_and_more(gap_count)}: "
                f"{self._seconds[gaps].sum():,.0f} s without readings are not counted."
            )

    def check_sensor(self, name: str, notes: Notes) -> None:
        seconds, steps, value = self._longest_run
        # An idle board can hold one whole number of watts for long, but not a fraction.
        is_suspect = value % 1 or steps >= self._counts.sum()
        if value and is_suspect and seconds >= FROZEN_SECONDS and steps >= FROZEN_SAMPLES:
            notes.warn(
                f"{name} reads {value:g} W in {steps + 1:,.0f} samples in a row, over {seconds:,.0f} s. "
                "The sensor looks frozen, so its energy cannot be trusted."
            )

    def _sorted_bins(self) -> tuple[slice, slice, slice]:
        """The bins of covered time, of gaps and of steps back. A log that runs newest first is read as such."""
        forward, back = (0, _BINS) if self._counts[:_BINS].sum() >= self._counts[_BINS:].sum() else (_BINS, 0)
        counts = self._counts[forward : forward + _BINS].cumsum()
        median = int(counts.searchsorted(counts[-1] / 2))
        gaps = forward + min(max(_GAP_BIN, median + _BINS_PER_DECADE) + 1, _BINS)
        return slice(forward, gaps), slice(gaps, forward + _BINS), slice(back, back + _BINS)

    def _follow_runs(self, values: Floats, seconds: Floats) -> None:
        edges = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
        elapsed = np.append(0, seconds.cumsum())
        lengths, steps = elapsed[edges[1:] - 1] - elapsed[edges[:-1]], np.diff(edges) - 1.0
        lengths[0] += self._run[0]
        steps[0] += self._run[1]
        longest = steps.argmax()
        self._run = (lengths[-1], steps[-1], values[-1])
        if steps[longest] > self._longest_run[1]:
            self._longest_run = (lengths[longest], steps[longest], values[edges[longest]])


def _and_more(count: int) -> str:
    return f" and in {count - 1:,} more places" if count > 2 else " and in one more place" * (count - 1)
