"""Watch what values a graph's activations take on real rows."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from wattrun.errors import FatalError
from wattrun.inference.graphs.graph import Graph
from wattrun.inference.session import Feeds

MOST_TOKENS = 8192
MOST_BYTES = 512 << 20


@dataclass(frozen=True)
class Seen:
    tokens: np.ndarray
    """Some of them, from every row."""
    bounds: np.ndarray
    """Each channel's least and greatest value, over all of them."""
    count: int


def observe(graph: Graph, widths: Mapping[str, int], calibration: Sequence[Feeds], threads: int) -> dict[str, Seen]:
    names = list(widths)
    session = graph.session(names)
    share = max(min(MOST_TOKENS, MOST_BYTES // (4 * sum(widths.values()))) // max(len(calibration), 1), 2)

    def look(feeds: Feeds) -> list[Seen]:
        try:
            values = [value.reshape(-1, value.shape[-1]) for value in session.run(feeds, names)]
        except Exception:  # The row is rejected, with its reason, when its shard runs.
            return []
        return [
            Seen(all_[np.linspace(0, len(all_) - 1, min(share, len(all_)), dtype=int)], _bounds(all_), len(all_))
            for all_ in values
        ]

    with ThreadPoolExecutor(threads) as pool:
        rows = [row for row in pool.map(look, calibration) if row and all(np.isfinite(one.bounds).all() for one in row)]
    if not rows:
        raise FatalError("there are no rows to calibrate it on")
    return {name: _merged([row.pop(0) for row in rows]) for name in names}


def _merged(parts: Sequence[Seen]) -> Seen:
    bounds = _bounds(np.concatenate([part.bounds for part in parts]))
    return Seen(np.concatenate([part.tokens for part in parts]), bounds, sum(part.count for part in parts))


def _bounds(tokens: np.ndarray) -> np.ndarray:
    return np.stack([tokens.min(axis=0), tokens.max(axis=0)])
