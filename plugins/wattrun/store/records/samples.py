"""What a worker's meters read, in immutable segments."""

import re
from typing import Literal

from pydantic import AliasChoices, Field

from wattrun.store.location import Location
from wattrun.store.records.base import Record, Value

_NAME = re.compile(r"(?P<began>\d+)-(?P<first>\d+)-(?P<last>\d+)\.json")


class Device(Value):
    """What a meter stands for."""

    id: str
    kind: Literal["cpu", "gpu"]
    source: str
    """A sentence: what is read, and how."""
    measured: bool
    shared: bool = False
    """Other workers on this machine may read the same device, which must count once."""
    idle_watts: float | None = None
    full_watts: float | None = None
    """With `idle_watts`, the basis for estimating time that has no readings."""
    earlier_joules: float = 0
    """Energy above idle that was used before the first reading."""


class Series(Value):
    """Entry `i` of each list covers the time from `times[i]` to `times[i + 1]`. None is a failed reading."""

    device: Device
    times: list[float]
    joules: list[float | None]
    polled_joules: list[float | None]
    """The integral of polled power, where the device has a power sensor."""
    memory_bytes: list[int | None]
    busy_percent: list[float | None] = Field(validation_alias=AliasChoices("busy_percent", "sm_percent"))
    """Format 1 has the second name."""


class Window(Value):
    phase: Literal["warmup", "inference"]
    trial: str
    shard: int | None = None
    start: float
    end: float | None = None
    """None while it is open. A later segment repeats it with its end."""


class Segment(Record):
    vm: str
    start: float
    end: float
    series: list[Series]
    windows: list[Window]


def segment_name(recorder_began: float, first: int, last: int) -> str:
    """Names the segment that holds all that the recorder's writes `first` to `last` hold."""
    return f"{recorder_began * 1e6:.0f}-{first:07d}-{last:07d}.json"


def distinct_segments(folder: Location) -> list[Location]:
    """The fewest segments that hold every sample, oldest first."""
    matches = filter(None, map(_NAME.fullmatch, folder.names()))
    chosen, reached = [], (0, -1)
    for match in sorted(matches, key=lambda match: (int(match["began"]), int(match["first"]), -int(match["last"]))):
        if (reach := (int(match["began"]), int(match["last"]))) > reached:
            chosen.append(folder / match[0])
            reached = reach
    return chosen
