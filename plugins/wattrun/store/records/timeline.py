"""Power over time, thinned out for drawing."""

from wattrun.store.records.base import Value


class PhaseSpan(Value):
    phase: str
    trial: str | None
    start: float
    end: float


class VmTimeline(Value):
    vm: str
    times: list[float]
    measured_watts: list[float | None]
    """None where no sensor was read."""
    estimated_watts: list[float | None]
    phases: list[PhaseSpan]
