"""Energy, cost and carbon over a group's whole life: by phase, by VM and by trial."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wattrun.energy.accounting.device_power import column
from wattrun.energy.accounting.phases import INFERENCE, PHASES
from wattrun.energy.accounting.timelines import timeline
from wattrun.energy.accounting.traces import Trace, trace_all
from wattrun.energy.footprint import grams_per_joule
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location
from wattrun.store.records.accounts import EnergyAccount, Footprint, VmAccount
from wattrun.store.records.shards import Receipt
from wattrun.store.records.timeline import VmTimeline
from wattrun.store.records.vms import VmRecord

LEAST_BILLED_SECONDS = 60
LEAST_SENSOR_SECONDS = 5
LEAST_ESTIMATE_SECONDS = 1
TIMELINE_POINTS = 10_000
MAX_WARNINGS = 10


@dataclass(frozen=True)
class TrialEnergy:
    """One trial's inference phase."""

    joules: float | None = None
    measured_share: float | None = None
    coverage: float | None = None
    cost_usd: float | None = None


@dataclass(frozen=True)
class Accounts:
    energy: EnergyAccount
    footprint: Footprint
    trials: dict[str, TrialEnergy] = field(default_factory=dict)
    """By key, for the trials that have a receipt."""
    cost_usd: float | None = None
    co2e_grams: float | None = None
    timelines: list[VmTimeline] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def account(
    experiment: Experiment,
    lives: Sequence[VmRecord],
    receipts: Sequence[Receipt],
    samples: Callable[[str], Location],
) -> Accounts:
    """`samples` gives the folder of a VM's segments, by the VM's name."""
    traces = [trace for trace in trace_all(experiment, lives, receipts, samples) if len(trace.steps.phase)]
    if not traces:
        reason = "No worker was started."
        return Accounts(EnergyAccount(unknown_because=reason), Footprint(cost_basis=reason, carbon_basis=reason))
    steps = pd.concat(map(_table, traces), keys=range(len(traces)), names=["vm"])
    by_vm = steps.groupby(["vm", "phase"])["joules"].sum(skipna=False).unstack(fill_value=0)
    by_vm = by_vm.reindex(columns=range(len(PHASES)), fill_value=0).set_axis(list(PHASES), axis=1)
    vms = [_vm_account(trace, phases) for trace, (_, phases) in zip(traces, by_vm.iterrows(), strict=True)]
    energy = _energy(traces, steps, by_vm.sum(skipna=False), vms)
    year = dt.datetime.fromtimestamp(min(life.start for life in lives), dt.UTC).year
    grids = [grams_per_joule(experiment.energy, trace.life.zone, year) for trace in traces]
    grams = np.array([grid.value for grid in grids], float) * np.array([vm.joules for vm in vms], float)
    inference = steps[steps["phase"] == INFERENCE].groupby(["trial", "vm"]).sum(skipna=False)
    trials = {str(key): _trial(row) for key, row in inference.groupby("trial").sum(skipna=False).iterrows()}
    names = {life.name for life in lives}
    unaccounted = {receipt.trial for receipt in receipts if receipt.vm not in names}
    warnings = [warning for trace in traces for warning in trace.warnings]
    return Accounts(
        energy=energy,
        footprint=Footprint(
            cost_basis=_sentences(trace.price.basis for trace in traces),
            carbon_basis=energy.unknown_because or _sentences(grid.basis for grid in grids),
        ),
        trials=trials | dict.fromkeys(unaccounted, TrialEnergy()),
        cost_usd=_known(np.array([vm.cost_usd for vm in vms], float).sum()),
        co2e_grams=_known(grams.sum()),
        timelines=[timeline(trace, min(max(TIMELINE_POINTS // len(traces), 50), 500)) for trace in traces],
        warnings=_too_short(inference) + warnings[:MAX_WARNINGS],
    )


def _table(trace: Trace) -> pd.DataFrame:
    steps, price = trace.steps, trace.price.value
    joules = {name: watts * steps.seconds for name, watts in trace.watts.items()}
    # A GPU is most of a VM's power, so time for which it has no reading is not covered.
    gpus = [draw.read for draw in trace.draws if draw.device.kind == "gpu" and draw.device.measured]
    return pd.DataFrame(
        {
            "phase": steps.phase,
            "trial": steps.trial,
            "seconds": steps.seconds,
            "covered": steps.seconds * np.logical_and.reduce([steps.sampled, *gpus]),
            "usd": trace.hours * (np.nan if price is None else price),
            "joules": joules["measured"] + joules["estimated"],
            **joules,
        }
    )


def _energy(
    traces: Sequence[Trace], steps: pd.DataFrame, phases: pd.Series[float], vms: list[VmAccount]
) -> EnergyAccount:
    draws = [draw for trace in traces for draw in trace.draws]
    sources = list(dict.fromkeys(draw.device.source for draw in draws))
    totals = steps[["measured", "estimated", "cpu", "gpu"]].sum(skipna=False)
    if unknown := [draw.device.id for draw in draws if np.isnan(draw.watts).any() and np.isnan(totals["estimated"])]:
        reason = f"There are neither readings nor published watts for {unknown[0]} over part of the run."
        return EnergyAccount(measured_joules=totals["measured"], sources=sources, unknown_because=reason, vms=vms)
    if not all(draw.read.all() for draw in draws):
        sources.append("Time without readings, such as boot: estimated from each device's idle or working power.")
    return EnergyAccount(
        joules=phases.sum(),
        measured_joules=totals["measured"],
        estimated_joules=totals["estimated"],
        phases=dict(zip(PHASES, phases, strict=True)),
        devices={kind: totals[kind] for kind in ("gpu", "cpu") if totals[kind]},
        sources=sources,
        vms=vms,
    )


def _vm_account(trace: Trace, phases: pd.Series[float]) -> VmAccount:
    life, price, joules = trace.life, trace.price.value, _known(phases.sum(skipna=False))
    seconds = max(life.end - life.start, 0)
    hours = trace.hours.sum() if life.is_local else max(seconds, LEAST_BILLED_SECONDS) / 3600
    series = [series for segment in trace.segments for series in segment.series]
    peaks: dict[str, dict[str, int]] = {"cpu": {}, "gpu": {}}
    for part in series:
        if peak := max(filter(None, part.memory_bytes), default=0):
            peaks[part.device.kind][part.device.id] = max(peaks[part.device.kind].get(part.device.id, 0), peak)
    use = column(series, "busy_percent")
    weights = np.concatenate([[], *(np.diff(part.times) for part in series)])[~np.isnan(use)]
    return VmAccount(
        name=life.name,
        seconds=seconds,
        joules=joules,
        phases={} if joules is None else dict(zip(PHASES, phases, strict=True)),
        cost_usd=None if price is None else price * hours,
        peak_host_memory_bytes=sum(peaks["cpu"].values()) or None,
        peak_gpu_memory_bytes=sum(peaks["gpu"].values()) or None,
        gpu_busy_percent=np.average(use[~np.isnan(use)], weights=weights) if len(weights) else None,
    )


def _trial(totals: pd.Series[float]) -> TrialEnergy:
    joules = _known(totals["joules"])
    return TrialEnergy(
        joules=joules,
        measured_share=min(float(totals["measured"]) / joules, 1) if joules else None,
        coverage=min(float(totals["covered"] / totals["seconds"]), 1),
        cost_usd=_known(totals["usd"]),
    )


def _too_short(inference: pd.DataFrame) -> list[str]:
    longest = inference.groupby("trial").max()
    least = LEAST_SENSOR_SECONDS if inference["measured"].any() else LEAST_ESTIMATE_SECONDS
    short = [str(key) for key in longest.index[longest["seconds"] < least]]
    if not short:
        return []
    which = "" if len(short) == len(longest) else f" in {len(short)} of {len(longest)} trials, first in {short[0]},"
    return [f"Inference{which} took under {least} s a worker: too short for a reliable energy figure. Use more rows."]


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else float(figure)


def _sentences(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))
