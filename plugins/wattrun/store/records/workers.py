"""What Airflow and a worker say to each other."""

from typing import Literal

from wattrun.store.location import Location
from wattrun.store.records.base import Record


def heartbeat_seconds(place: Location) -> float:
    """Cloud Storage allows one write a second to an object, and charges for each."""
    return 0.5 if place.is_local else 2


class Order(Record):
    """Asks a VM to do whatever is left of one slot's share."""

    slot: int
    vm: str
    group: str = ""
    search: int = 0
    number: int
    """Counts this slot's orders from 1."""
    issued: float

    @property
    def key(self) -> str:
        return f"{self.slot:03d}-{self.number:03d}"


class WorkerStatus(Record):
    """A worker's heartbeat."""

    vm: str
    at: float
    booted: float
    """When the VM was switched on."""
    started: float
    """When the worker began."""
    state: Literal["loading", "ready", "failed", "stopped"]
    error: str | None = None
    fatal: bool = False
    """Another VM would fail in the same way."""
    order: Order | None = None
    """The newest that it has taken up."""
    share_rows: dict[int, int] = {}
    """By slot: how far through that share it is, over all trials."""
    seconds_per_row: float | None = None
    doing: str | None = None
    """Such as `shard 3 of trial-1`."""
    due: float | None = None
    """Without further progress by then, it has stalled."""
    finished: list[str] = []
    """The keys of finished orders."""
    log: list[str] = []
    """The newest lines of its log."""
    logged: int = 0
    """How many lines it has logged in all."""

    @property
    def has_stalled(self) -> bool:
        return self.due is not None and self.at > self.due


class Release(Record):
    """When a VM was given back."""

    vm: str
    at: float


class Halt(Record):
    """Why a search's VMs were stopped on purpose. It tells the slots not to replace them."""

    reason: str


class Claim(Record):
    """Says who has taken something on, so that others need not. Nothing goes wrong if that one never does it."""

    by: str


class TrialFailure(Record):
    """Why one trial of a sweep was given up."""

    trial: str
    """The trial's name, which its repeats share."""
    reason: str
