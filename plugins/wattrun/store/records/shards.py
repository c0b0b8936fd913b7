"""The units of work, and what came of each."""

from typing import Literal

from wattrun.spec.sections.inference import Precision
from wattrun.store.matching import Source
from wattrun.store.records.base import Record, Value


class Part(Value):
    """Rows `start` up to `stop` of one file."""

    source: Source
    start: int
    stop: int


class Shard(Value):
    index: int
    parts: list[Part]
    id_type: Literal["int64", "string"] | None = None
    """What ids are converted to, when the run's files hold them in different types."""
    stands_for: int = 0
    """In a sample: how many of the run's rows this shard represents."""

    @property
    def rows(self) -> int:
        return sum(part.stop - part.start for part in self.parts)


class Share(Record):
    """The shards of one slot: the work of one `infer` task."""

    shards: list[Shard]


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


class Receipt(Record):
    """Written after a shard's output, and the only proof that the shard is done."""

    trial: str
    """The trial's key."""
    shard: int
    vm: str
    started: float
    ended: float
    result: ShardResult
