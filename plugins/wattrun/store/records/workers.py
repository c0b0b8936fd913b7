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
    rows: dict[str, int] = {}
    """Rows got through so far, over all trials, by order key."""
    finished: list[str] = []
    """The keys of finished orders."""
    log: list[str] = []
    """The newest lines of its log."""
    logged: int = 0
    """How many lines it has logged in all."""


class Release(Record):
    """When a VM was given back."""

    vm: str
    at: float


class Halt(Record):
    """Why a group was stopped on purpose. It tells the other slots not to replace their VMs."""

    reason: str
