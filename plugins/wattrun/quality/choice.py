"""Which trials are good enough, which of them to use, and the sentence that says why."""

from collections.abc import Collection, Sequence
from typing import Literal

from wattrun.errors import count
from wattrun.quality.requirements import sets_the_quality, unmet
from wattrun.spec.sections.quality import ChooseSpec
from wattrun.store.records.summary import Choice, Quality, TrialSummary, Winner

Prize = Literal["least_energy", "fastest", "cheapest"]

JUDGED_BY: dict[Prize, str] = {
    "least_energy": "joules_per_1k_rows",
    "fastest": "rows_per_second",
    "cheapest": "cost_usd",
}
_PRIZES: dict[str, Prize] = {"energy": "least_energy", "time": "fastest", "cost": "cheapest"}


def is_good_enough(choose: ChooseSpec, trial: TrialSummary, worse: Collection[str]) -> bool:
    """`worse` names the trials whose answers are measurably worse. A limit on quality takes the place of that test."""
    if trial.status == "failed" or unmet(choose, trial):
        return False
    return sets_the_quality(choose) or trial.name not in worse


def best_trials(trials: Sequence[TrialSummary]) -> dict[Prize, Winner]:
    """Two trials are within the noise of each other when the ranges of their repeats overlap."""
    winners = {}
    for prize, figure in JUDGED_BY.items():
        if not trials or any(_spent(trial, prize) is None for trial in trials):
            continue
        best, *others = sorted(trials, key=lambda trial: _spent(trial, prize) or 0)
        close = None
        if all(figure in trial.spread for trial in trials):
            close = [other.name for other in others if _overlap(best, other, figure)]
        winners[prize] = Winner(trial=best.name, within_noise_of=close)
    return winners


def make_choice(choose: ChooseSpec, trials: Sequence[TrialSummary], worse: Collection[str]) -> Choice:
    prize, finished = _PRIZES[choose.least], [trial for trial in trials if trial.status != "failed"]
    if not (eligible := [trial for trial in trials if trial.eligible]):
        return Choice(trial=None, reason=_why_none(choose, finished))
    if len(eligible) > 1 and prize not in best_trials(eligible):
        return Choice(
            trial=None, reason=f"{len(eligible)} trials are good enough, but their {choose.least} is unknown."
        )
    chosen, top = min(eligible, key=lambda trial: _spent(trial, prize) or 0), _most_trusted(finished)
    if chosen is not top:
        gap = "measurably worse" if chosen.name in worse else "no real difference"
        verdict = f"{gap} but within choose.require" if chosen.name in worse else gap
        saving = _saving(chosen, top, choose.least)
        return Choice(trial=chosen.name, reason=f"Use {chosen.name}: {_beside(chosen, top, verdict)}{saving}.")
    standing = _figure(top.quality) if top.quality else "the baseline"
    cheapest = min(finished, key=lambda trial: _spent(trial, prize) or float("inf"))
    if len(finished) == 1:
        reason = f"{standing}, on {count(top.quality.rows, 'row')}" if top.quality else "the only trial that finished"
    elif cheapest is chosen or cheapest.eligible:
        reason = f"{standing}, and no trial is better or takes less {choose.least}"
    else:
        fault = " and ".join(unmet(choose, cheapest)) or _beside(cheapest, top, "measurably worse")
        reason = f"{standing}; {cheapest.name} takes less {choose.least} but has {fault}"
    return Choice(trial=chosen.name, reason=f"Use {chosen.name}: {reason}.")


def _most_trusted(trials: Sequence[TrialSummary]) -> TrialSummary:
    """The best by the labels, or else the baseline."""
    graded = [(trial.quality, trial) for trial in trials if trial.quality]
    if graded:
        return max(graded, key=lambda pair: pair[0].value * (1 if pair[0].higher_is_better else -1))[1]
    return next((trial for trial in trials if trial.agreement and trial.agreement.baseline == trial.name), trials[0])


def _beside(trial: TrialSummary, top: TrialSummary, verdict: str) -> str:
    if trial.quality and top.quality:
        return f"{_figure(trial.quality)} against {_digits(top.quality.value)} for {top.name}, {verdict}"
    if not (agreement := trial.agreement) or agreement.worst_error is None:
        return f"answers that cannot be compared with those of {top.name}"
    if agreement.outlier_rows:
        return f"{agreement.outlier_rows:,} of {count(agreement.rows, 'row')} out of tolerance of {top.name}"
    return f"every row within tolerance of {top.name}"


def _saving(chosen: TrialSummary, top: TrialSummary, least: str) -> str:
    prize = _PRIZES[least]
    spent, before = _spent(chosen, prize), _spent(top, prize)
    if not (spent and before):
        return ""
    if spent > before:
        return f"; {top.name} misses choose.require"
    if JUDGED_BY[prize] in chosen.spread and _overlap(chosen, top, JUDGED_BY[prize]):
        return f", for the same {least} within the noise"
    basis = " (estimated)" if least == "energy" and not chosen.measured_share else ""
    return f", for {min(1 - spent / before, 0.99):.0%} less {least}{basis}"


def _why_none(choose: ChooseSpec, finished: Sequence[TrialSummary]) -> str:
    if not finished:
        return "No trial finished."
    top = _most_trusted(finished)
    limits = " and ".join(f"{name} {condition}" for name, condition in choose.require.items())
    if missed := unmet(choose, top):
        found = f"{top.name}, whose answers are best, has {' and '.join(missed)}"
        return f"No trial qualifies: {limits} is required, and {found}."
    return "No trial qualifies: none has answers that are known to be good enough."


def _spent(trial: TrialSummary, prize: Prize) -> float | None:
    """For one row, so that a trial gains nothing by rejecting rows."""
    total = {"least_energy": trial.joules, "fastest": trial.seconds, "cheapest": trial.cost_usd}[prize]
    return total / trial.rows if total is not None and trial.rows else None


def _overlap(one: TrialSummary, other: TrialSummary, figure: str) -> bool:
    ours, theirs = one.spread.get(figure), other.spread.get(figure)
    return bool(ours and theirs and ours.low <= theirs.high and theirs.low <= ours.high)


def _figure(quality: Quality) -> str:
    return f"{quality.metric} {_digits(quality.value)}"


def _digits(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= abs(value) < 10 else f"{value:.4g}"
