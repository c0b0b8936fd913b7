"""Inline SVG charts. Positions are percentages, so a chart fills any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Self

from wattrun.report import units

type Point = tuple[float, float]

_NARROWEST, _BADGE = 240, 21
"""In pixels: the plot on a phone, and the room that a dot's number takes."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]
    name: str = ""

    @classmethod
    def over(cls, values: Iterable[float], label: Callable[[float], str] = units.number, name: str = "") -> Self:
        """From a round number at or below the values to just past them. Put a 0 among them to start there."""
        low, *_, high = sorted([*values] * 2)
        span = high - low or abs(high) / 10 or 1
        power = 10 ** math.floor(math.log10(span / 3.5))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 3.5)
        steps = range(math.floor(low / step), math.floor((low + 1.05 * span) / step) + 1)
        return cls(steps[0] * step, low + 1.05 * span, {n * step: label(n * step) for n in steps}, name)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Dot:
    kind: str
    at: Point
    title: str
    number: int | None = None
    whiskers: Sequence[Point] = ()
    """The far ends of lines from its centre."""


@dataclass(frozen=True)
class Chart:
    """`templates/chart.html` draws it. Kinds are classes in the style sheet, which has the colours."""

    title: str
    x: Axis
    y: Axis
    height: int
    lines: dict[str, Sequence[tuple[float, float | None]]] = field(default_factory=dict)
    """By kind. A None breaks the line."""
    bands: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By kind: stretches of the x axis to shade."""
    dots: Sequence[Dot] = ()

    def place(self, point: Point) -> Point:
        """In percent from the top left."""
        return round(100 * self.x.share(point[0]), 1), round(100 - 100 * self.y.share(point[1]), 1)

    def line_path(self, kind: str) -> str:
        path, drawing = "", False
        for across, up in self.lines[kind]:
            if up is not None:
                # The empty step gives a lone sample a round cap, so that it shows.
                path += ("L{:g} {:g}" if drawing else "M{:g} {:g}h0").format(*self.place((across, up)))
            drawing = up is not None
        return path

    def band_path(self, kind: str) -> str:
        edges: list[float] = []
        for span in sorted(self.bands[kind]):
            left, right = (self.place((at, 0))[0] for at in span)
            if edges and left <= edges[-1]:
                edges[-1] = max(edges[-1], right)
            else:
                edges += [left, right]
        return "".join(f"M{left} 0H{right}V100H{left}Z" for left, right in zip(edges[::2], edges[1::2], strict=True))

    def badges(self) -> list[tuple[Dot, Point]]:
        """Where each dot's number goes: on the dot, or else at the nearest spot that hides no other dot or number."""
        dots = [dot for dot in self.dots if dot.number]
        scale = _NARROWEST / 100, self.height / 100
        centres = [complex(x * scale[0], y * scale[1]) for x, y in (self.place(dot.at) for dot in dots)]
        grid = [complex(x, y) for x, y in product(range(0, _NARROWEST + 1, _BADGE), range(0, self.height, _BADGE))]
        free = [spot for spot in grid if all(abs(spot - centre) > 0.6 * _BADGE for centre in centres)]
        lone = [centre for centre in centres if sum(abs(centre - other) < _BADGE for other in centres) == 1]
        free = [spot for spot in free if all(abs(spot - centre) >= _BADGE for centre in lone)]
        spots = []
        for centre in centres:
            spots.append(centre if centre in lone else min(free, key=lambda s: abs(s - centre), default=centre))
            free = [spot for spot in free if spot != spots[-1]]
        return [
            (d, (round(s.real / scale[0], 1), round(s.imag / scale[1], 1))) for d, s in zip(dots, spots, strict=True)
        ]
