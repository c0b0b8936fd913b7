"""`choose.require`: limits on a trial's figures."""

import operator
import re

from wattrun.errors import InputError, near_miss
from wattrun.spec.sections.quality import AGREEMENTS, CONDITION, FIGURES, LATENCIES, ChooseSpec
from wattrun.store.records.summary import TrialSummary

_HOLDS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def check_requirements(choose: ChooseSpec, metric: str | None, *, live: bool) -> None:
    """Refuse a limit on a figure that this run will not have."""
    known = [*filter(None, [metric]), *FIGURES, *AGREEMENTS, *(LATENCIES if live else ())]
    for name in choose.require.keys() - known:
        advice = "Set inference.request_rate." if name in LATENCIES else "For a metric, set evaluate to measure it."
        raise InputError(
            f"choose.require names {name}, and this run has {', '.join(known)}.{near_miss(name, known) or f' {advice}'}"
        )


def sets_the_quality(choose: ChooseSpec) -> bool:
    return any(name not in FIGURES + LATENCIES for name in choose.require)


def unmet(choose: ChooseSpec, trial: TrialSummary) -> list[str]:
    """Each limit that the trial misses, with its figure. An unknown figure meets none."""
    missed = []
    for name, condition in choose.require.items():
        (sign, limit), *_ = re.findall(CONDITION, condition)
        value = _figure(trial, name)
        if value is None or not _HOLDS[sign](value, float(limit)):
            missed.append(f"{name} {'unknown' if value is None else f'{value:.4g}'}")
    return missed


def _figure(trial: TrialSummary, name: str) -> float | None:
    if name in LATENCIES:
        return trial.latency[name] if trial.latency else None
    if name in FIGURES + AGREEMENTS:
        return getattr(trial if name in FIGURES else trial.agreement, name, None)
    return trial.quality.value if trial.quality else None
