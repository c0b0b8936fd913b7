"""How a trial ran, and what came of each shard."""

from wattrun.spec.sections.inference import Precision
from wattrun.store.records.base import Record, Value


class PrecisionChoice(Record):
    """How a trial runs. The first worker to settle it does so for all, so that results never mix."""

    precision: Precision
    worst_error: float | None = None
    """The worst error against fp32 on held-out rows; None for fp32 itself."""
    notes: list[str] = []


class Latency(Value):
    """Histograms of a replay, which add up over shards."""

    requests: dict[int, int]
    """Requests by bucket of latency. Bucket `n` ends at 1.01 ** n microseconds."""
    batches: dict[int, int]
    """Batches by size."""


class ShardResult(Value):
    rows: int
    """Rows written to the output. With the rejected rows, they add up to the shard's."""
    rejected_rows: int = 0
    first_rejection: str | None = None
    """Which row was rejected first, and why."""
    truncated_rows: int = 0
    provider: str
    precision: Precision
    batch_limit: str | None = None
    """The limit on a batch that was in force, such as "512 tokens" or "64 rows"."""
    latency: Latency | None = None
