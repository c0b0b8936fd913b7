"""Power over time: one chart for each VM, all on the same axes."""

import math
from collections.abc import Sequence
from statistics import fmean

from markupsafe import Markup

from wattrun.report import units
from wattrun.report.charts import Axis, Bands, Line, Mark, chart
from wattrun.store.records.timeline import VmTimeline


def power_charts(timelines: Sequence[VmTimeline]) -> dict[str, Markup]:
    """By VM. The more VMs there are, the smaller each chart and the fewer its points."""
    timelines = [timeline for timeline in timelines if timeline.times]
    if not timelines:
        return {}
    width, height, points = (1100, 220, 400) if len(timelines) == 1 else (540, 170, 150)
    if len(timelines) > 4:
        width, height, points = 360, 130, 60
    moments = [at for vm in timelines for at in (*vm.times, *(e for span in vm.phases for e in (span.start, span.end)))]
    start, length = min(moments), max(moments) - min(moments)
    unit, per_unit = ("s", 1) if length < 300 else ("min", 60) if length < 3 * 3600 else ("h", 3600)
    peak = max(watts or 0 for vm in timelines for watts in (0, *vm.measured_watts, *vm.estimated_watts))
    x = Axis(length / per_unit, label=lambda value: f"{units.number(value)} {unit}")
    y = Axis(peak, label=units.watts)

    def marks(vm: VmTimeline) -> list[Mark]:
        spans: dict[str, list[tuple[float, float]]] = {}
        for span in vm.phases:
            spans.setdefault(span.phase, []).append(((span.start - start) / per_unit, (span.end - start) / per_unit))
        times = [(at - start) / per_unit for at in vm.times]
        return [
            *(Bands(phase, stretches) for phase, stretches in spans.items()),
            Line("estimated", thinned(times, vm.estimated_watts, points)),
            Line("measured", thinned(times, vm.measured_watts, points)),
        ]

    return {vm.vm: chart(f"Power of {vm.vm} over time", marks(vm), x, y, width, height) for vm in timelines}


def thinned(times: Sequence[float], watts: Sequence[float | None], most: int) -> list[tuple[float, float | None]]:
    """Average neighbours down to `most` points. A stretch with no reading stays a gap."""
    step = math.ceil(len(times) / most)
    points = []
    for first in range(0, len(watts), step):
        known = [value for value in watts[first : first + step] if value is not None]
        points.append((fmean(times[first : first + step]), fmean(known) if known else None))
    return points
