"""How sure a metric's value is, by a bootstrap that draws the same rows for every trial."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from wattrun.quality.metrics import Metric, Score

DRAWS = 400
FEWEST_DRAWN = 5000
"""More rows than this are not all drawn each time. The spread is scaled down to what all of them would give."""
Z = NormalDist().inv_cdf(0.975)
ROUNDING = 1e-6


@dataclass(frozen=True)
class Estimate:
    value: float
    rows: int
    units: int
    """Rows, or groups of rows."""
    errors: np.ndarray
    """How far from `value` other samples of this size fall. NaN where a draw has no value."""


def estimate(metric: Metric, expected: np.ndarray, found: np.ndarray, groups: np.ndarray | None) -> Estimate:
    if metric.by_group:
        assert groups is not None
        scores = np.array([metric.score(expected[rows], found[rows]) for rows in _members(groups)])
        return replace(_bootstrap(lambda scores, _: scores.mean(), scores, scores, None), rows=len(expected))
    # Rows of one group are alike, so they are drawn together.
    return _bootstrap(metric.score, expected, found, None if groups is None else _members(groups))


def interval(metric: Metric, one: Estimate) -> tuple[float, float]:
    low, high = (one.value + np.nanquantile(one.errors, [0.025, 0.975])).tolist()
    if metric.is_share and (low == high or min(one.value, 1 - one.value) * one.units < 10):
        # A sample with next to no mistakes cannot draw any more, so Wilson's interval says what it may hide.
        centre = (one.value + Z**2 / (2 * one.units)) / (1 + Z**2 / one.units)
        reach = Z * math.sqrt(one.value * (1 - one.value) * one.units + Z**2 / 4) / (one.units + Z**2)
        low, high = min(low, centre - reach), max(high, centre + reach)
    return (max(low, 0), min(high, 1)) if metric.is_share else (low, high)


def is_worse(metric: Metric, one: Estimate, best: Estimate) -> bool:
    """A paired test at 5%, of estimates from the same rows. For accuracy it is McNemar's."""
    gap = (best.value - one.value) * (1 if metric.higher_is_better else -1)
    slack = 1 / one.units if metric.is_share else ROUNDING * abs(best.value)
    return bool(gap - slack > Z * np.nanstd(best.errors - one.errors))


def _bootstrap(score: Score, expected: np.ndarray, found: np.ndarray, groups: Sequence[np.ndarray] | None) -> Estimate:
    units = len(groups or expected)
    share = min(1, max(FEWEST_DRAWN / len(expected), 1 / DRAWS))
    drawn, random = min(max(round(units * share), 30), units), np.random.default_rng(0)

    def draw() -> float:
        picks = random.integers(units, size=drawn)
        rows = np.concatenate([groups[pick] for pick in picks.tolist()]) if groups else picks
        return score(expected[rows], found[rows])

    # A draw may hold one class only, which the libraries warn of and score as NaN.
    with warnings.catch_warnings(action="ignore"):
        value, draws = float(score(expected, found)), np.array([draw() for _ in range(DRAWS)], float)
        centre = value if drawn == units else np.nanmean(draws)
    return Estimate(value, len(expected), units, (draws - centre) * math.sqrt(drawn / units))


def _members(groups: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
