"""Add up past logs, for an experiment that has `logs` in place of a model and data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from wattrun.energy.footprint import grams_per_joule
from wattrun.energy.logs.summary import summarize_power_log
from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location
from wattrun.store.records.accounts import EnergyAccount, Footprint
from wattrun.store.records.logs import ChannelSummary, LogSummary

MAX_WARNINGS = 20

# For each device, the channels that can stand for it, best first. All other channels lie within these.
_DISJOINT = {
    "gpu": ("gpu", "gpu_attributed"),
    "cpu": ("cpu_package", "cpu_cores"),
    "dram": ("dram",),
    "total": ("total",),
}


@dataclass(frozen=True)
class LogTotals:
    logs: list[LogSummary]
    """Each log that could be read, as `wattrun energy --json` gives it."""
    energy: EnergyAccount
    co2e_grams: float | None
    footprint: Footprint
    unreadable: list[str]
    warnings: list[str]


def summarize_logs(experiment: Experiment, logs: Sequence[Location], year: int) -> LogTotals:
    def summary_or_cause(log: Location) -> LogSummary | str:
        try:
            return summarize_power_log(log, interval=experiment.energy.log_interval)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(1 if all(log.is_local for log in logs) else 8) as pool:
        results = list(pool.map(summary_or_cause, logs))
    summaries = [result for result in results if isinstance(result, dict)]
    energy, grid = _energy(summaries), grams_per_joule(experiment.energy, "local", year)
    warnings = [f"{summary['path']}: {warning}" for summary in summaries for warning in summary["warnings"]]
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS:,} more warnings stand with their logs."]
    return LogTotals(
        logs=summaries,
        energy=energy,
        co2e_grams=None if energy.joules is None or grid.value is None else energy.joules * grid.value,
        footprint=Footprint(
            cost_basis="Cost is unknown, since logs do not say what was billed.",
            carbon_basis=energy.unknown_because or grid.basis,
        ),
        unreadable=[result for result in results if isinstance(result, str)],
        warnings=warnings,
    )


def _energy(summaries: Sequence[LogSummary]) -> EnergyAccount:
    devices: dict[str, float] = defaultdict(float)
    by_basis, sources = {False: 0.0, True: 0.0}, set()
    for summary in summaries:
        for device, name, channel in _disjoint(summary["channels"]):
            devices[device] += channel["joules"] or 0
            by_basis[channel["estimated"]] += channel["joules"] or 0
            how = "may have been estimated by the tool" if channel["estimated"] else "measured"
            sources.add(f"{name}, from {summary['format']} logs: {how}.")
    if not devices:
        return EnergyAccount(unknown_because="No log holds two power readings at different times.")
    joules = sum(devices.values())
    return EnergyAccount(
        joules=joules,
        measured_joules=by_basis[False],
        estimated_joules=by_basis[True],
        phases={"logged": joules},
        devices=devices,
        sources=sorted(sources),
    )


def _disjoint(channels: dict[str, ChannelSummary]) -> Iterator[tuple[str, str, ChannelSummary]]:
    for device, names in _DISJOINT.items():
        if name := next((name for name in names if name in channels and channels[name]["joules"] is not None), None):
            yield device, name, channels[name]
