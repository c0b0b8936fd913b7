"""The units of work, and what came of each."""

from typing import Literal

from wattrun.store.matching import Source
from wattrun.store.records.base import Record, Value
from wattrun.store.records.results import ShardResult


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


class Reading(Value):
    """How the rows are read. `plan` settles it once, and the workers obey."""

    columns: list[str] = []
    """Those that the model reads, in order."""


class Share(Record):
    """The shards of one slot: the work of one `infer` task."""

    shards: list[Shard]


class Receipt(Record):
    """Written after a shard's output, and the only proof that the shard is done."""

    trial: str
    """The trial's key."""
    shard: int
    vm: str
    started: float
    ended: float
    result: ShardResult
