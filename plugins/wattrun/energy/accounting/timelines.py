"""Thin a VM's power and phases for drawing. The area under the curve stays the same."""

import numpy as np

from wattrun.energy.accounting.phases import PHASES, Floats
from wattrun.energy.accounting.traces import Trace
from wattrun.store.records.timeline import PhaseSpan, VmTimeline


def timeline(trace: Trace, points: int) -> VmTimeline:
    """Each point is the mean power from its time to the next point's. The last one repeats, to close the curve."""
    edges, seconds = trace.steps.edges, trace.steps.seconds
    # A CPU's clock ticks and a counter's steps show as spikes in any bin much shorter than this.
    bins = np.linspace(edges[0], edges[-1], int(np.clip((edges[-1] - edges[0]) / 0.2, 1, points)) + 1)

    def binned(amounts: Floats) -> Floats:
        so_far: Floats = np.interp(bins, edges, np.append(0, amounts.cumsum()))
        return np.diff(so_far)

    def curve(watts: Floats) -> list[float | None]:
        means, unknown = binned(np.nan_to_num(watts) * seconds) / np.diff(bins), binned(np.isnan(watts) * seconds)
        values = [round(mean, 3) if mean > 0 and not gap else None for mean, gap in zip(means, unknown, strict=True)]
        return values + values[-1:]

    return VmTimeline(
        vm=trace.life.name,
        times=bins.tolist(),
        measured_watts=curve(trace.watts["measured"]),
        estimated_watts=curve(trace.watts["estimated"]),
        phases=_spans(trace, points),
    )


def _spans(trace: Trace, points: int) -> list[PhaseSpan]:
    """Spans too short to see give way to what goes on at the middle of their place in the picture."""
    steps = trace.steps
    edges, phase, trial = steps.edges, steps.phase, steps.trial
    if np.count_nonzero((phase[1:] != phase[:-1]) | (trial[1:] != trial[:-1])) >= points:
        edges = np.linspace(edges[0], edges[-1], points + 1)
        middles = steps.edges.searchsorted((edges[1:] + edges[:-1]) / 2) - 1
        phase, trial = phase[middles], trial[middles]
    firsts = np.flatnonzero(np.append(True, (phase[1:] != phase[:-1]) | (trial[1:] != trial[:-1])))
    return [
        PhaseSpan(phase=PHASES[phase[first]], trial=trial[first] or None, start=edges[first], end=edges[stop])
        for first, stop in zip(firsts, [*firsts[1:], len(phase)], strict=True)
    ]
