"""Count once what several workers on one machine use together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wattrun.energy.accounting.phases import Floats, Steps

Claim = tuple[Steps, Floats, NDArray[np.bool_]]
"""A worker's steps, the whole device's rate in each as that worker saw it, and whether that rate was read."""


def divide(claims: Sequence[Claim]) -> list[tuple[Floats, Floats]]:
    """Each worker's part of the rate in each of its steps, as (read, estimated).

    At any moment the device goes in equal parts to the workers that are busy, or to all if none is. Its rate is the
    mean of their readings, and of their estimates only when nobody has a reading.
    """
    if len(claims) == 1:
        _, rate, read = claims[0]
        return [(np.where(read, rate, 0), np.where(read, 0, rate))]
    edges = np.unique(np.concatenate([steps.edges for steps, _, _ in claims]))
    readings, readers, guesses, guessers, busy, alive = np.zeros((6, len(edges) - 1))
    for steps, rate, read in claims:
        span, repeats = _overlay(steps, edges)
        guessed = ~read & ~np.isnan(rate)
        parts = (np.where(read, rate, 0), read, np.where(guessed, rate, 0), guessed, steps.busy)
        for total, part in zip((readings, readers, guesses, guessers, busy), parts, strict=True):
            total[span] += part.repeat(repeats)
        alive[span] += 1
    with np.errstate(invalid="ignore", divide="ignore"):
        each = np.diff(edges) / np.where(busy > 0, busy, alive)
        amounts = (
            np.where(readers > 0, readings / readers, 0) * each,
            np.where(readers > 0, 0, guesses / guessers) * each,
        )
    shares = []
    for steps, _, _ in claims:
        span, repeats = _overlay(steps, edges)
        owed, firsts = steps.busy.repeat(repeats) | (busy[span] == 0), repeats.cumsum() - repeats
        own = [np.where(owed, part[span], 0) for part in amounts]
        parts_read, parts_guessed = np.add.reduceat(own, firsts, axis=1)
        shares.append((parts_read / steps.seconds, parts_guessed / steps.seconds))
    return shares


def _overlay(steps: Steps, edges: Floats) -> tuple[slice, NDArray[np.intp]]:
    """Where a worker's steps lie among the finer common steps, and how many of those each one spans."""
    places = edges.searchsorted(steps.edges)
    return slice(places[0], places[-1]), np.diff(places)
