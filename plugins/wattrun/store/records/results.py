"""How a trial ran, and what came of each shard."""

from typing import Literal

from wattrun.spec.sections.inference import Precision
from wattrun.store.records.base import Record, Value
from wattrun.store.records.models import Resolved

Device = Literal["cpu", "gpu"]


class Check(Value):
    """How far some rows' answers are from those of the model as it was given."""

    rows: int
    worst_error: float | None
    """None if some answer could not be compared."""
    error: float | None = None
    """The worst, once the share of rows that may be outliers is set aside."""
    outlier_rows: int
    """Those past the tolerance."""

    def passes(self, outliers: float) -> bool:
        return self.worst_error is not None and self.outlier_rows <= outliers * self.rows


class Variant(Value):
    """One way to run a model, made and checked in `plan`."""

    device: Device
    precision: Precision
    graph: str | None = None
    """The file in the store's conversions. None is the model's own graph."""
    raw_pixels: bool = False
    """Whether the graph takes images as bytes, and scales them itself."""
    reduced_jpeg: bool = False
    check: Check | None = None
    """None where the variant is exact."""


class Preparation(Record):
    """What `plan` made of a trial's model."""

    variants: list[Variant] = []
    in_sweep: bool = False
    """Whether a stated precision runs even if it is out of tolerance."""
    resolved: Resolved | None = None
    """None in a plan of format 1."""
    notes: list[str] = []
    warnings: list[str] = []


class PrecisionChoice(Record):
    """How a trial runs. The first worker to settle it does so for all, so that results never mix."""

    precision: Precision
    worst_error: float | None = None
    """The worst error against fp32 on held-out rows; None for fp32 itself."""
    within_tolerance: bool = True
    own_graph: bool = False
    """Whether the model runs as it was given, and not as one of its variants."""
    notes: list[str] = []
    libraries: dict[str, str] = {}
    """The worker's versions."""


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
    truncated_rows: int | None = 0
    """None where a processor makes the tokens."""
    provider: str
    """The one that did the graph's work."""
    gpu_busy: float | None = None
    """The share of the shard's time in which a batch was with the GPU."""
    slowest_step: Literal["reading", "encoding", "writing"] | None = None
    """What the GPU waited for most."""
    precision: Precision
    batch_limit: str | None = None
    """The limit on a batch that was in force, such as "512 tokens" or "64 rows"."""
    latency: Latency | None = None
