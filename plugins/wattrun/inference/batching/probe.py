"""Try a model on a few real rows, to learn what it demands of a batch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from wattrun.errors import InputError
from wattrun.inference.batching.budget import Budget, make_batches
from wattrun.inference.predictor import BatchConstraints, Predictor
from wattrun.inference.providers import Provider
from wattrun.inference.session import Session
from wattrun.inference.tasks.base import Decoder, Encoded
from wattrun.inference.tasks.compare import differences

PROBE_ROWS = 3


def learn_constraints(
    provider: Provider,
    sessions: Sequence[Session],
    decoder: Decoder,
    encoded: Encoded,
    rows: np.ndarray,
    uneven: Sequence[str] = (),
) -> BatchConstraints:
    """`uneven` names the outputs whose lines are known not to be rows, however the sample turns out."""
    fixed = fixed_rows(sessions[0])
    constraints = BatchConstraints(fixed)
    predictor = Predictor(provider, sessions, decoder.undecoded or decoder, constraints)
    rows, unbatched = _rows_that_run(predictor, encoded, rows)
    if not len(rows):
        return constraints
    unbatched |= set(uneven) & set(decoder.outputs)
    together = make_batches(encoded, rows, Budget(rows=fixed or PROBE_ROWS))
    # Outputs of one entry look batched when one row runs, so try two.
    with suppress(Exception):
        unbatched |= _unbatched(predictor, encoded, np.resize(rows[:1], fixed or 2))
    if unbatched:
        reason = f"the model's output {min(unbatched)} has no batch axis"
        if fixed and fixed > 1:
            raise InputError(f"A row has no answer of its own: {reason}, and the model takes {fixed} rows at a time.")
        return BatchConstraints(fixed, reason, frozenset(unbatched))
    if fixed != 1 and len(together) == len(rows):
        return replace(constraints, alone="the sample has no two rows that could be checked in one batch")
    alone = predictor.answer(encoded, np.split(rows, len(rows)))
    error = alone.worst_error(predictor.answer(encoded, together), partial(differences, relative=True))
    if alone.rows and error > provider.rounding:
        return replace(constraints, alone="the model's answer for a row depends on the other rows in its batch")
    return constraints


def fixed_rows(session: Session) -> int | None:
    return next((port.shape[0] for port in session.inputs if port.shape and port.shape[0]), None)


def _rows_that_run(predictor: Predictor, encoded: Encoded, rows: np.ndarray) -> tuple[np.ndarray, set[str]]:
    """A few rows that differ as much as is cheap to find, and the outputs that they show to have no batch axis."""
    if not len(rows):
        return rows, set()
    alike = rows
    if (lengths := encoded.lengths) is not None:
        alike = rows = rows[np.argsort(lengths[rows], kind="stable")]
        if not encoded.pads:
            sizes, counts = np.unique(lengths[rows], return_counts=True)
            alike = rows[lengths[rows] == sizes[counts.argmax()]]
    spread = alike[np.linspace(0, 0.75 * len(alike), PROBE_ROWS).astype(int)]
    good: list[int] = []
    unbatched: set[str] = set()
    for row in dict.fromkeys([*spread.tolist(), *rows.tolist()]):
        # The reason is not lost: the row fails again in its shard.
        with suppress(Exception):
            unbatched |= _unbatched(predictor, encoded, np.full(predictor.constraints.fixed_rows or 1, row))
            good.append(row)
        if len(good) == PROBE_ROWS:
            break
    return np.array(good, np.int64), unbatched


def _unbatched(predictor: Predictor, encoded: Encoded, rows: np.ndarray) -> set[str]:
    outputs = predictor.outputs(feeds := encoded.feeds(rows))
    lines = len(next(iter(feeds.values())))
    arrays = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    return {name for name, value in arrays.items() if value.shape[:1] != (lines,)}
