"""What every meter offers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from wattrun.store.records.samples import Device


class Reading(NamedTuple):
    """Energy is that used since the previous reading. None means that it could not be read."""

    joules: float | None
    polled_joules: float | None = None
    memory_bytes: int | None = None
    busy_percent: float | None = None
    """The share of the time in which a GPU ran any kernel, however little of the chip that used."""


class Meter(ABC):
    device: Device
    rest_seconds: float = 0
    """The least time to leave between two readings."""

    def poll(self, now: float) -> None:  # noqa: B027
        """Called several times a second, for sensors that give watts and keep no total."""

    @abstractmethod
    def read(self, now: float) -> Reading: ...
