"""Find a good batch size, at a cost that is small beside the job."""

from collections.abc import Callable

import numpy as np

from wattrun.data.columns import Content
from wattrun.inference.batching.budget import Budget
from wattrun.inference.pipeline import EncodedChunk
from wattrun.inference.predictor import Predictor

SHARE_OF_JOB = 0.02
MOST_SECONDS = 10
WORTHWHILE_GAIN = 0.05
RUNS = 3


def starting_budget(content: Content, sample: EncodedChunk, scale: int) -> Budget:
    if content == "text":
        # A processor's texts have no known lengths.
        return Budget(rows=8 * scale) if sample.encoded.lengths is None else Budget(tokens=512 * scale)
    if content == "images":
        return Budget(rows=2 * scale)
    return Budget(rows=max(min(int((2 << 20) / sample.row_bytes), 8192), 1) * scale)


def batch_rows(sample: EncodedChunk, budget: Budget) -> int:
    """How many typical rows fill a batch."""
    if sample.encoded.lengths is None:
        return budget.rows
    return max(min(budget.rows, budget.tokens // max(int(sample.encoded.lengths[_typical(sample)]), 1)), 1)


def pace(predictor: Predictor, sample: EncodedChunk, budget: Budget, runs: int = RUNS) -> float:
    """Seconds a row, in the quickest of a few full batches. Infinite if the batch had to be split."""
    rows = np.full(batch_rows(sample, budget), _typical(sample))
    clock = predictor.provider.clock
    quickest = np.inf
    for _ in range(runs):
        started = clock()
        if len(predictor.answer(sample.encoded, [rows]).batches) != 1:
            return np.inf
        quickest = min(quickest, clock() - started)
    return quickest / len(rows)


def tune(predictor: Predictor, sample: EncodedChunk, start: Budget, lane_rows: float, most_rows: int) -> Budget:
    """`lane_rows` is how many rows each thread or GPU has ahead of it, and `most_rows` the size of a chunk."""
    rows = batch_rows(sample, start)
    if lane_rows * SHARE_OF_JOB < RUNS * 3 * rows:
        return start

    def measure(budget: Budget) -> float:
        return pace(predictor, sample, budget)

    def size(budget: Budget) -> int:
        return batch_rows(sample, budget)

    return climb(start, measure, size, lane_rows, most_rows)


def climb(
    start: Budget, measure: Callable[[Budget], float], size: Callable[[Budget], int], lane_rows: float, most_rows: int
) -> Budget:
    """Double while that clearly helps, or else halve, until the time set aside is spent."""
    best, best_pace = start, measure(start)
    while best_pace == np.inf and size(best) > 1:
        best = best.scaled(0.5)
        best_pace = measure(best)
    left = min(lane_rows * best_pace * SHARE_OF_JOB, MOST_SECONDS) - RUNS * size(best) * best_pace
    for factor in (2, 0.5):
        while size(trial := best.scaled(factor)) != size(best) and size(trial) <= most_rows:
            if not (left := left - RUNS * size(trial) * best_pace) >= 0:
                return best
            if (trial_pace := measure(trial)) > best_pace * (1 - WORTHWHILE_GAIN):
                break
            best, best_pace = trial, trial_pace
        if best != start:
            break
    return best


def _typical(sample: EncodedChunk) -> int:
    lengths = sample.encoded.lengths
    if lengths is None:
        return int(sample.rows[0])
    return int(sample.rows[np.abs(lengths[sample.rows] - lengths[sample.rows].mean()).argmin()])
