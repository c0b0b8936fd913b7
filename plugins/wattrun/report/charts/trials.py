"""Trials plotted against each other. Each dot bears its trial's number."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from wattrun.report import units
from wattrun.report.charts.chart import Axis, Chart, Dot, Point
from wattrun.report.wording import leading_trial, look
from wattrun.store.records.summary import Quality, Spread, Summary, TrialSummary


@dataclass(frozen=True)
class _Measure:
    name: str
    show: Callable[[float], str]
    value: Callable[[TrialSummary], float | None]
    spread: Callable[[TrialSummary], Quality | Spread | None]
    from_zero: bool = True

    @classmethod
    def of(cls, field: str, name: str, show: Callable[[float], str]) -> Self:
        return cls(name, show, lambda trial: getattr(trial, field), lambda trial: trial.spread.get(field))

    def ends(self, trial: TrialSummary) -> list[float]:
        return [spread.low, spread.high] if (spread := self.spread(trial)) else []

    def axis(self, values: Iterable[float]) -> Axis:
        return Axis.over([*values, *[0] * self.from_zero], self.show, self.name)


_SPEED = _Measure.of("rows_per_second", "rows per second", units.number)
_ENERGY = _Measure.of("joules_per_1k_rows", "energy per 1,000 rows", units.joules)
_COST = _Measure.of("cost_usd", "cost of one pass", units.dollars)


def quality_charts(summary: Summary) -> list[Chart]:
    if not (first := next((trial.quality for trial in summary.trials if trial.quality), None)):
        return []
    quality = _Measure(
        first.metric, "{:.6g}".format, lambda t: t.quality.value if t.quality else None, lambda t: t.quality, False
    )
    better = 1 if first.higher_is_better else -1
    titles = {f"{first.metric} against {name}": price for name, price in (("energy", _ENERGY), ("cost", _COST))}
    return [chart for title, price in titles.items() if (chart := _scatter(title, summary, price, quality, better))]


def energy_against_speed(summary: Summary) -> Chart | None:
    return _scatter("Energy against speed", summary, _SPEED, _ENERGY)


def frontier(points: Sequence[Point], better: int) -> list[Point]:
    """Steps through the points that no other beats on both price and quality. `better` is 1 if higher is, else -1."""
    steps: list[Point] = []
    for price, quality in sorted(points, key=lambda point: (point[0], -better * point[1])):
        if not steps:
            steps = [(price, quality)]
        elif better * quality > better * steps[-1][1]:
            steps += [(price, steps[-1][1]), (price, quality)]
    return steps


def _scatter(title: str, summary: Summary, x: _Measure, y: _Measure, better: int = 0) -> Chart | None:
    dots, leader = [], leading_trial(summary)
    for number, trial in enumerate(summary.trials, 1):
        across, up = x.value(trial), y.value(trial)
        if trial.status != "failed" and across is not None and up is not None:
            whiskers = [(end, up) for end in x.ends(trial)] + [(across, end) for end in y.ends(trial)]
            label = f"{trial.name}: {y.name} {y.show(up)}, {x.name} {x.show(across)}"
            dots.append(Dot(look(trial, leader), (across, up), label, number, whiskers))
    if len(dots) < 2:
        return None
    xs, ys = zip(*(end for dot in dots for end in [dot.at, *dot.whiskers]), strict=True)
    height = max(240, 3 * len(dots))
    steps = frontier([dot.at for dot in dots], better) if better else []
    return Chart(title, x.axis(xs), y.axis(ys), height, {"frontier": steps}, dots=dots)
