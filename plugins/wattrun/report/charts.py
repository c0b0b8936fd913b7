"""Inline SVG charts. They carry classes and no colours, so one style sheet serves light and dark."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import leather
from leather.shapes import Shape
from markupsafe import Markup

from wattrun.report import units

_LOOKS = ("fill", "stroke", "stroke-width", "font-family", "font-size")
_SPARE_DIGITS = re.compile(r"(\.\d)\d+")


@dataclass(frozen=True)
class Axis:
    high: float
    low: float = 0
    label: Callable[[float], str] = units.number
    ticks: Sequence[float] | None = None
    name: str | None = None


@dataclass(frozen=True)
class Line:
    kind: str
    points: Sequence[tuple[float, float | None]]
    """A None breaks the line."""

    def draw(self, x: Projection, y: Projection) -> Iterator[ElementTree.Element]:
        path, drawing = "", False
        for across, up in self.points:
            if up is not None:
                # The empty step gives a lone sample a round cap, so that it shows.
                path += f"L{x(across)} {y(up)}" if drawing else f"M{x(across)} {y(up)}h0"
            drawing = up is not None
        yield ElementTree.Element("path", {"class": f"line {self.kind}", "d": path})


@dataclass(frozen=True)
class Bands:
    """Stretches of the x axis, shaded over the chart's whole height."""

    kind: str
    spans: Sequence[tuple[float, float]]

    def draw(self, x: Projection, y: Projection) -> Iterator[ElementTree.Element]:
        edges: list[float] = []
        for start, end in sorted(self.spans):
            if edges and x(start) - edges[-1] < 0.5:
                edges[-1] = max(edges[-1], x(end))
            else:
                edges += [x(start), x(end)]
        path = "".join(f"M{left} 0H{right}V{y(0)}H{left}Z" for left, right in zip(edges[::2], edges[1::2], strict=True))
        yield _titled(ElementTree.Element("path", {"class": f"band {self.kind}", "d": path}), self.kind)


@dataclass(frozen=True)
class Dot:
    kind: str
    across: float
    up: float
    title: str
    mark: str = ""
    """A character or two to print inside it."""
    whiskers: Sequence[tuple[float, float]] = ()
    """The far ends of lines from its centre."""

    def draw(self, x: Projection, y: Projection) -> Iterator[ElementTree.Element]:
        left, top = str(x(self.across)), str(y(self.up))
        group = _titled(ElementTree.Element("g", {"class": f"dot {self.kind}"}), self.title)
        if self.whiskers:
            ElementTree.SubElement(group, "path", d="".join(f"M{left} {top}L{x(a)} {y(u)}" for a, u in self.whiskers))
        ElementTree.SubElement(group, "circle", cx=left, cy=top, r="9" if self.mark else "3")
        if self.mark:
            ElementTree.SubElement(group, "text", x=left, y=top).text = self.mark
        yield group


Mark = Line | Bands | Dot
Projection = Callable[[float], float]


class _Marks(Shape):  # type: ignore[misc]
    """Draws our marks on leather's scales."""

    def __init__(self, marks: Sequence[Mark]) -> None:
        self.marks = marks

    def validate_series(self, series: leather.Series) -> None:
        pass

    def to_svg(self, width: float, height: float, x_scale: Any, y_scale: Any, *_: Any) -> ElementTree.Element:
        def x(value: float) -> float:
            return round(float(x_scale.project(value, 0, width)), 1)

        def y(value: float) -> float:
            return round(float(y_scale.project(value, height, 0)), 1)

        group = ElementTree.Element("g")
        group.extend([element for mark in self.marks for element in mark.draw(x, y)])
        return group


def chart(title: str, marks: Sequence[Mark], x: Axis, y: Axis, width: int, height: int) -> Markup:
    drawing = leather.Chart()
    drawing.add_series(leather.Series([(x.low, y.low)]), _Marks(marks))
    drawing.add_x_scale(x.low, x.high)
    drawing.add_y_scale(y.low, y.high)
    drawing.set_x_axis(_axis(x))
    drawing.set_y_axis(_axis(y))
    # leather surrounds a chart with a background and a twentieth of its width, which the view box trims.
    margin = width / 18
    _, body = drawing.to_svg_group(width + 2 * margin - 24, height + 2 * margin - 12)
    for element in body.iter():
        element.attrib = {key: _SPARE_DIGITS.sub(r"\1", text) for key, text in element.items() if key not in _LOOKS}
    box = f"{margin:.0f} {margin - 12:.0f} {width} {height}"
    svg = ElementTree.Element("svg", {"class": "chart", "role": "img", "aria-label": title, "viewBox": box})
    svg.append(body)
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _axis(axis: Axis) -> leather.Axis:
    return leather.Axis(axis.ticks, lambda value, *_: axis.label(float(value)), axis.name)


def _titled(element: ElementTree.Element, title: str) -> ElementTree.Element:
    ElementTree.SubElement(element, "title").text = title
    return element
