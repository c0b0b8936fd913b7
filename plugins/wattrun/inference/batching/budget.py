"""Which rows share a batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wattrun.inference.tasks.base import Encoded

UNLIMITED = 1 << 40
MAX_TOKENS = 131_072
PADDING_SHARE = 1 / 32
"""A batch ends early when its padding reaches this share of the budget, which is about what one more batch costs."""


@dataclass(frozen=True)
class Budget:
    rows: int = UNLIMITED
    tokens: int = MAX_TOKENS
    """Rows times the longest of them. It binds only where rows have lengths."""

    @property
    def by_rows(self) -> bool:
        return self.rows != UNLIMITED

    def __str__(self) -> str:
        return f"{self.rows} rows" if self.by_rows else f"{self.tokens} tokens"

    def scaled(self, factor: float) -> Self:
        if not self.by_rows:
            return replace(self, tokens=min(max(int(self.tokens * factor), 1), MAX_TOKENS))
        return replace(self, rows=max(int(self.rows * factor), 1))


def make_batches(encoded: Encoded, rows: np.ndarray, budget: Budget) -> list[np.ndarray]:
    """Split rows into batches. Rows with lengths go longest first, so little is padding and memory peaks early."""
    if encoded.lengths is None:
        return [rows[start : start + budget.rows] for start in range(0, len(rows), budget.rows)]
    rows = rows[np.argsort(-encoded.lengths[rows], kind="stable")]
    lengths = encoded.lengths[rows]
    batches, start = [], 0
    while start < len(rows):
        longest = max(int(lengths[start]), 1)
        size = max(min(budget.rows, budget.tokens // longest), 1)
        if not encoded.pads:
            size = int((lengths[start : start + size] == lengths[start]).sum())
        elif not budget.by_rows:
            padding = np.cumsum(longest - lengths[start : start + size])
            size = max(int((padding <= budget.tokens * PADDING_SHARE).sum()), 1)
        batches.append(rows[start : start + size])
        start += size
    return batches
