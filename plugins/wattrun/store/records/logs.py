"""What one power log comes to. These are dicts, since `summarize_power_log` gives them to users as plain JSON."""

from typing import NotRequired, TypedDict


class ChannelSummary(TypedDict):
    joules: float | None
    """None unless there are two readings at different times."""
    covered_seconds: float
    mean_watts: float | None
    peak_watts: float | None
    estimated: bool
    joules_per_item: NotRequired[float | None]


class MemoryUse(TypedDict):
    mean_bytes: float | None
    peak_bytes: float | None


class Utilization(TypedDict):
    mean_percent: float | None
    peak_percent: float | None


class LogSummary(TypedDict):
    path: str
    format: str
    warnings: list[str]
    channels: dict[str, ChannelSummary]
    memory: dict[str, MemoryUse]
    """Of `process` and `gpu`."""
    utilization: dict[str, Utilization]
