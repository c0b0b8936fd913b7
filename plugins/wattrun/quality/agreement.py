"""How far a trial's answers are from a baseline's, a batch at a time."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattrun.data.arrays import whole
from wattrun.store.records.plan import Trial
from wattrun.store.records.summary import Agreement

_MOST_FAITHFUL_FIRST = ["fp32", "tf32", "fp16", "int8"]


def same_model(one: Trial, other: Trial) -> bool:
    """Whether one trial's answers are meant to be the other's, give or take speed."""
    return one.model.model_copy(update={"max_length": other.model.max_length}) == other.model


def faithfulness(max_length: int | None, precision: str | None) -> tuple[float, int]:
    """The greatest is the baseline."""
    rank = _MOST_FAITHFUL_FIRST.index(precision) if precision in _MOST_FAITHFUL_FIRST else len(_MOST_FAITHFUL_FIRST)
    return max_length or math.inf, -rank


def measure_agreement(
    baseline: str,
    pairs: Iterable[Sequence[pa.Table]],
    errors_of: Callable[[pa.Table, pa.Table], np.ndarray],
    tolerance: float,
    label: str | None,
) -> Agreement | None:
    """`pairs` hold the baseline's answers and the trial's, for the same rows. None if they have no row in common."""
    rows = outliers = equal = 0
    total = worst = 0.0
    for expected, found in pairs:
        errors = errors_of(expected, found)
        rows, outliers = rows + len(errors), outliers + int((errors > tolerance).sum())
        total, worst = total + errors.sum(), errors.max(initial=worst)
        if label:
            equal += pc.equal(whole(expected[label]), whole(found[label])).true_count
    if not rows:
        return None
    return Agreement(
        baseline=baseline,
        rows=rows,
        equal_labels=equal / rows if label else None,
        mean_error=total / rows if math.isfinite(worst) else None,
        worst_error=worst if math.isfinite(worst) else None,
        outlier_rows=outliers,
    )
