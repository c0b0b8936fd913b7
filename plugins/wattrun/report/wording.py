"""What the terminal, the report and the history all say, in the same words."""

from wattrun.errors import count
from wattrun.report import units
from wattrun.store.records.summary import Quality, Summary, TrialSummary

NOT_COMPARED = "Quality was not compared, so the best on energy, speed or cost may not be good enough."


def leading_trial(summary: Summary) -> TrialSummary | None:
    """The trial whose figures stand for the run: the choice, else the least energy, the fastest or the first."""
    picks = summary.choice, summary.best.get("least_energy"), summary.best.get("fastest")
    name = next((pick.trial for pick in picks if pick and pick.trial), None)
    return min(summary.trials, key=lambda trial: (trial.name != name, trial.status == "failed"), default=None)


def verdict(summary: Summary) -> str | None:
    """The sentence that opens a comparison of trials."""
    return summary.choice.reason if summary.choice else NOT_COMPARED if summary.best else None


def basis(measured_share: float | None) -> str | None:
    """Say in a word or two how much of an energy figure came from a sensor."""
    if measured_share is None:
        return None
    share = units.percent(measured_share)
    return {"0%": "estimated", "100%": "measured"}.get(share, f"{share} measured")


def standing(trial: TrialSummary) -> str | None:
    """What speaks against a trial, if anything does."""
    marks = [] if trial.status == "ok" else [trial.status.replace("_", " ")]
    return ", ".join(marks + ["not eligible"] * (trial.eligible is False and trial.status != "failed")) or None


def look(trial: TrialSummary, leader: TrialSummary | None) -> str:
    """The style sheet's class for a trial's number."""
    return "ineligible" if trial.eligible is False else "leader" if trial is leader else "trial"


def interval(quality: Quality) -> str:
    return f"{units.score(quality.low)} to {units.score(quality.high)}"


def agreement(trial: TrialSummary) -> list[str]:
    """With the baseline, the most telling figure first."""
    found = trial.agreement
    if found is None or found.baseline == trial.name:
        return ["baseline"] if found else []
    phrases = []
    if found.equal_labels is not None:
        # Rounded down, so that only all of them reads as 100%.
        phrases.append(f"{int(found.equal_labels * 1000 + 1e-9) / 10:g}% same")
    if found.worst_error is not None:
        phrases.append(f"max error {units.number(found.worst_error)}")
    if found.outlier_rows:
        phrases.append(count(found.outlier_rows, "outlier"))
    return phrases or [units.UNKNOWN]


def row_notes(trial: TrialSummary) -> list[str]:
    """Reused rows are not among a trial's `rows`."""
    counts = {"more reused": trial.reused_rows, "rejected": trial.rejected_rows, "truncated": trial.truncated_rows}
    unknown = ["truncation unknown"] if trial.truncated_rows is None and trial.rows else []
    return [f"{rows:,} {what}" for what, rows in counts.items() if rows] + unknown


def resolved(summary: Summary) -> tuple[dict[str, str], list[dict[str, str]]]:
    """What every trial used alike, and what else each one used."""
    each = [units.flat_settings(trial.resolved) for trial in summary.trials]
    known = [used for used in each if used] or [{}]
    shared = {name: value for name, value in known[0].items() if all(used.get(name) == value for used in known)}
    return shared, [{name: value for name, value in used.items() if name not in shared} for used in each]


def with_earlier_tries(summary: Summary) -> str | None:
    """What was spent stays spent. A try that ended in `plan` has no figures, and spent nothing."""
    now = summary.energy.joules, summary.cost_usd, summary.co2e_grams
    tries = [(one.joules, one.cost_usd, one.co2e_grams) for one in summary.earlier_tries]
    if not (earlier := [figures for figures in tries if figures != (None,) * 3]):
        return None
    spent = [*earlier, now] if now != (None,) * 3 else earlier
    sums = (None if None in column else sum(column) for column in zip(*spent, strict=True))
    joules, cost, carbon = (show(v) for show, v in zip((units.joules, units.dollars, units.grams), sums, strict=True))
    tries_word = "the earlier try" if len(earlier) == 1 else f"{len(earlier)} earlier tries"
    return f"With {tries_word} of this run: energy {joules}, cost {cost}, CO2e {carbon}."
