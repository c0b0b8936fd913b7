"""Power over time: one chart for each VM, all on the same axes."""

import math
from collections.abc import Sequence
from statistics import fmean

from wattrun.report import units
from wattrun.report.charts.chart import Axis, Chart
from wattrun.store.records.timeline import VmTimeline


def power_charts(timelines: Sequence[VmTimeline]) -> dict[str, Chart]:
    """By VM. The more VMs there are, the smaller each chart and the fewer its points."""
    timelines = [timeline for timeline in timelines if timeline.times]
    if not timelines:
        return {}
    height, points = (180, 400) if len(timelines) == 1 else (130, 150) if len(timelines) <= 4 else (90, 60)
    moments = [at for vm in timelines for at in (*vm.times, *(e for span in vm.phases for e in (span.start, span.end)))]
    start, length = min(moments), max(moments) - min(moments)
    unit, per_unit = ("s", 1) if length < 300 else ("min", 60) if length < 3 * 3600 else ("h", 3600)
    x = Axis.over([0, length / per_unit], lambda value: f"{units.number(value)} {unit}")
    y = Axis.over((w or 0 for vm in timelines for w in (0, *vm.measured_watts, *vm.estimated_watts)), units.watts)

    def chart(vm: VmTimeline) -> Chart:
        bands: dict[str, list[tuple[float, float]]] = {}
        for span in vm.phases:
            bands.setdefault(span.phase, []).append(((span.start - start) / per_unit, (span.end - start) / per_unit))
        times = [(at - start) / per_unit for at in vm.times]
        estimated, measured = (thinned(times, watts, points) for watts in (vm.estimated_watts, vm.measured_watts))
        return Chart(f"Power of {vm.vm} over time", x, y, height, {"estimated": estimated, "measured": measured}, bands)

    return {vm.vm: chart(vm) for vm in timelines}


def thinned(times: Sequence[float], watts: Sequence[float | None], most: int) -> list[tuple[float, float | None]]:
    """Average neighbours down to `most` points. A stretch with no reading stays a gap."""
    step = math.ceil(len(times) / most)
    points = []
    for first in range(0, len(watts), step):
        known = [value for value in watts[first : first + step] if value is not None]
        points.append((fmean(times[first : first + step]), fmean(known) if known else None))
    return points
