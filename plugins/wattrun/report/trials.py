"""Trials compared."""

from collections.abc import Sequence

from markupsafe import Markup

from wattrun.report import units
from wattrun.report.charts import Axis, Dot, chart
from wattrun.store.records.summary import Summary, TrialSummary


def leading_trial(summary: Summary) -> TrialSummary | None:
    """The trial whose figures stand for the run: the least energy, else the fastest, else the first."""
    winner = summary.best.get("least_energy") or summary.best.get("fastest")
    return next((trial for trial in summary.trials if winner is None or trial.name == winner.trial), None)


def basis(measured_share: float | None) -> str | None:
    """Say in a word or two how much of an energy figure came from a sensor."""
    if measured_share is None:
        return None
    share = units.percent(measured_share)
    return {"0%": "estimated", "100%": "measured"}.get(share, f"{share} measured")


def energy_against_speed(trials: Sequence[TrialSummary], leader: TrialSummary | None) -> Markup | None:
    """Each dot bears its trial's number, with whiskers over the range of its repeats."""
    dots = []
    for index, trial in enumerate(trials, 1):
        speed, energy = trial.rows_per_second, trial.joules_per_1k_rows
        if speed is None or energy is None:
            continue
        whiskers = []
        if spread := trial.spread.get("rows_per_second"):
            whiskers += [(spread.low, energy), (spread.high, energy)]
        if spread := trial.spread.get("joules_per_1k_rows"):
            whiskers += [(speed, spread.low), (speed, spread.high)]
        title = f"{trial.name}: {units.number(speed)} rows/s, {units.joules(energy)} per 1,000 rows"
        dots.append(Dot("leader" if trial is leader else "trial", speed, energy, title, str(index), whiskers))
    if len(dots) < 2:
        return None
    speeds, energies = zip(*(end for dot in dots for end in [(dot.across, dot.up), *dot.whiskers]), strict=True)
    x = Axis(max(speeds) * 1.05, name="rows per second")
    y = Axis(max(energies) * 1.05, label=units.joules)
    return chart("Energy against speed", sorted(dots, key=lambda dot: dot.kind == "leader"), x, y, 540, 250)
