"""Find a good batch size, at a cost that is small beside the job."""

from collections.abc import Callable

import numpy as np

from wattrun.inference.batching.budget import Budget
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk
from wattrun.inference.predictor import Predictor
from wattrun.spec.sections.inference import InferenceSpec

CHUNK_BYTES = 8 << 20
REPLAY_CHUNK_ROWS = 4096
SHARE_OF_JOB = 0.02
MOST_SECONDS = 10
WORTHWHILE_GAIN = 0.05
RUNS = 3


def starting_budget(model: LoadedModel, settings: InferenceSpec) -> Budget:
    size, most, scale = settings.batch_size, model.predictor.constraints.most_rows, model.provider.batch_scale
    if size != "auto":
        return Budget(rows=min(size, most or size))
    if most:
        return Budget(rows=most)
    if model.task.reads == "text":
        # A processor's texts have no known lengths.
        return Budget(rows=8 * scale) if model.first.encoded.lengths is None else Budget(tokens=512 * scale)
    if model.task.reads == "images":
        return Budget(rows=2 * scale)
    return Budget(rows=max(min(int((2 << 20) / model.first.row_bytes), 8192), 1) * scale)


def chunk_rows(model: LoadedModel, settings: InferenceSpec, budget: Budget) -> int:
    """Enough rows to sort texts well and to make light work of a small model, in whole batches."""
    content, scale = model.task.reads, model.provider.chunk_scale
    if content == "text":
        rows = 2048 * scale
    elif content == "images":
        rows = 16 * scale
    else:
        rows = min(int(CHUNK_BYTES * scale / model.first.row_bytes), 32_768 * scale)
    if settings.request_rate:
        rows = min(rows, REPLAY_CHUNK_ROWS)
    batch = budget.rows if budget.by_rows else 1
    return max(rows // batch, 1) * batch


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
