"""The units of work, and what came of each."""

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
    stands_for: int = 0
    """In a sample: how many of the run's rows this shard represents."""

    @property
    def rows(self) -> int:
        return sum(part.stop - part.start for part in self.parts)


class Copied(Value):
    """A column that goes from the input to the output."""

    name: str
    """In the output."""
    column: str
    type: str | None = None
    """What it is converted to, when the run's files hold it in different types."""


class Reading(Value):
    """How the rows are read. `plan` settles it once, and the workers obey."""

    columns: list[str] = []
    """Those that the model reads, in order."""
    copied: list[Copied] = []
    notes: list[str] = []
    """What was left out as not being data."""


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
