"""How an experiment's figures move from run to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wattrun.report import units
from wattrun.report.charts.chart import Axis, Chart, Dot
from wattrun.report.rows import RunRow

MOST_DOTS = 40


@dataclass(frozen=True)
class Figure:
    field: str
    title: str
    show: Callable[[float | None], str]


TRENDS = [
    Figure("joules_per_1k_rows", "Energy per 1,000 rows", units.joules),
    Figure("rows_per_second", "Rows per second", units.number),
    Figure("joules", "Energy per run", units.joules),
]


def trend_charts(rows: Sequence[RunRow]) -> list[Chart]:
    """In the order of the data's dates. Failed runs are left out: one that stopped early would look like a saving."""
    finished = sorted((row for row in rows if row.finished), key=lambda row: (str(row.date), row.started))
    return [chart for figure in TRENDS if (chart := _trend(finished, figure))]


def _trend(rows: Sequence[RunRow], figure: Figure) -> Chart | None:
    rows = [row for row in rows if getattr(row, figure.field) is not None]
    if len(rows) < 2:
        return None
    points = [(index, getattr(row, figure.field)) for index, row in enumerate(rows)]
    titles = (f"Data of {row.date}, {row.run_id}: {figure.show(getattr(row, figure.field))}" for row in rows)
    dots = [Dot("trend", point, title) for point, title in zip(points, titles, strict=True)]
    last, one_date = len(rows) - 1, rows[0].date == rows[-1].date
    labels = [f"{row.date:%b %d}" if row.date and not one_date else f"{row.started:%H:%M}" for row in rows]
    x = Axis(0, last, {at: labels[at] for at in (0, last // 2, last)}, "started" if one_date else "date of the data")
    y = Axis.over([0, *(value for _, value in points)], figure.show)
    return Chart(figure.title, x, y, 100, {"trend": points}, dots=dots if len(dots) <= MOST_DOTS else ())
