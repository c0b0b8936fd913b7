"""Add up past logs, for an experiment that has `logs` in place of a model and data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from wattrun.energy.footprint import grams_per_joule
from wattrun.energy.logs.integration import Figure
from wattrun.energy.logs.overlap import first_overlap
from wattrun.energy.logs.quantities import Figures
from wattrun.energy.logs.stated import Stated
from wattrun.energy.logs.summary import read_log
from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.store.location import Location
from wattrun.store.records.accounts import EnergyAccount, Footprint
from wattrun.store.records.logs import LogSummary

MAX_WARNINGS = 20

# For each device, the channels that can stand for it, best first. The others lie within these, and these in `total`.
_DISJOINT = {"gpu": ("gpu",), "cpu": ("cpu_package", "cpu_cores"), "dram": ("dram",)}


class Part(NamedTuple):
    """One device's energy in one log."""

    log: LogSummary
    device: str
    channel: str
    figure: Figure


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
    """Raises InputError if two logs may be of the same device and time."""
    stated = Stated.in_settings(experiment.energy)

    def summary_or_cause(log: Location) -> tuple[LogSummary, Figures] | str:
        try:
            return read_log(log, stated)
        except InputError as error:
            return str(error)

    with ThreadPoolExecutor(1 if all(log.is_local for log in logs) else 8) as pool:
        results = list(pool.map(summary_or_cause, logs))
    read = [result for result in results if not isinstance(result, str)]
    summaries, parts = [log for log, _ in read], [part for log, figures in read for part in _parts(log, figures)]
    if experiment.energy.log_overlap == "refuse":
        _refuse_overlap(parts)
    energy, grid = _energy(parts), grams_per_joule(experiment.energy, "local", year)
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


def _parts(log: LogSummary, figures: Figures) -> Iterator[Part]:
    for device, names in {"total": ("total",)}.items() if "total" in figures else _DISJOINT.items():
        if name := next((name for name in names if name in figures and figures[name].area is not None), None):
            yield Part(log, device, name, figures[name])


def _refuse_overlap(parts: Sequence[Part]) -> None:
    for device in _DISJOINT:
        own = [part for part in parts if part.device in (device, "total")]
        # A GPU's names say nothing of the processor beside it.
        spans = [
            (
                replace(
                    span, names={role: name for role, name in span.names.items() if device == "gpu" or role == "host"}
                ),
                part,
            )
            for part in own
            for span in part.figure.spans
        ]
        if pair := first_overlap(spans) or _copies(own):
            logs = " and ".join(dict.fromkeys(part.log["path"] for part in pair))
            raise InputError(
                f"In {logs}, two recordings may be of the same {device} at the same time, which would count twice. "
                "Let `logs` match only one or, if they are of different machines, set energy.log_overlap to add."
            )


def _copies(parts: Sequence[Part]) -> tuple[Part, Part] | None:
    """Logs without dates can be told apart only by their figures."""
    seen: dict[Figure, Part] = {}
    for part in parts:
        if not part.figure.spans and seen.setdefault(part.figure, part) is not part:
            return seen[part.figure], part
    return None


def _energy(parts: Sequence[Part]) -> EnergyAccount:
    devices: dict[str, float] = defaultdict(float)
    by_basis, sources = {False: 0.0, True: 0.0}, set()
    for log, device, channel, figure in parts:
        devices[device] += figure.area or 0
        by_basis[figure.estimated] += figure.area or 0
        how = "may have been estimated by the tool" if figure.estimated else "measured"
        sources.add(f"{channel}, from {log['format']} logs: {how}.")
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
