"""Sum up each trial from its receipts, and say which did best."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from wattrun.inference.serving.latency import merge_latency
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Trial
from wattrun.store.records.results import PrecisionChoice
from wattrun.store.records.shards import Receipt
from wattrun.store.records.summary import Spread, TrialSummary, Winner

if TYPE_CHECKING:
    from wattrun.energy.accounting.accounts import TrialEnergy

Prize = Literal["least_energy", "fastest", "cheapest"]

_JUDGED_BY: dict[Prize, tuple[str, int]] = {
    "least_energy": ("joules_per_1k_rows", 1),
    "fastest": ("rows_per_second", -1),
    "cheapest": ("cost_usd", 1),
}


def summarize_trial(
    passes: Sequence[Trial],
    receipts: Mapping[str, list[Receipt]],
    energy: Mapping[str, TrialEnergy],
    folder: RunFolder,
) -> TrialSummary:
    """`passes` are the repeats of one combination."""
    first = passes[0]
    results = [receipt.result for receipt in receipts[first.key]]
    rows = sum(result.rows for result in results)
    # A repeat that was cut short would pull the means down.
    whole = [one for one in passes if results and len(receipts[one.key]) == len(results)]
    figures = [_figures(receipts[one.key], energy.get(one.key)) for one in whole] or [_figures([], None)]
    known = {name: [value for one in figures if (value := one[name]) is not None] for name in figures[0]}
    means = {name: fmean(values) if values else None for name, values in known.items()}
    latency = merge_latency([receipt.result for one in whole for receipt in receipts[one.key]])
    tuning = folder.tuning(first.key).find(PrecisionChoice)
    return TrialSummary(
        name=first.name,
        params=first.params,
        rows=rows,
        rejected_rows=sum(result.rejected_rows for result in results),
        truncated_rows=sum(result.truncated_rows for result in results),
        provider=_distinct(result.provider for result in results),
        precision=_distinct(result.precision for result in results),
        batch_limit=_distinct(result.batch_limit for result in results),
        worst_error=tuning.worst_error if tuning else None,
        notes=tuning.notes if tuning else [],
        repeats=len(whole),
        spread={n: Spread(low=min(known[n]), high=max(known[n])) for n, _ in _JUDGED_BY.values() if len(known[n]) > 1},
        latency=latency and latency | {"achieved_rate": means["rows_per_second"] or 0},
        output_uri=folder.outputs(first.key).uri,
        rejects_uri=folder.rejects(first.key).uri if folder.rejects(first.key).names() else None,
        **means,
    )


def best_trials(trials: Sequence[TrialSummary]) -> dict[Prize, Winner]:
    """Two trials are within the noise of each other when the ranges of their repeats overlap."""
    winners = {}
    for prize, (figure, sign) in _JUDGED_BY.items():
        if len(trials) < 2 or any(getattr(trial, figure) is None for trial in trials):
            continue
        best, *others = sorted(trials, key=lambda trial: sign * getattr(trial, figure))
        close = None
        if all(figure in trial.spread for trial in trials):
            close = [other.name for other in others if _overlap(best.spread[figure], other.spread[figure])]
        winners[prize] = Winner(trial=best.name, within_noise_of=close)
    return winners


def busy_seconds(receipts: Iterable[Receipt]) -> float:
    """The time during which at least one of these shards was running."""
    total, covered_to = 0.0, float("-inf")
    for receipt in sorted(receipts, key=lambda receipt: receipt.started):
        total += max(0, receipt.ended - max(receipt.started, covered_to))
        covered_to = max(covered_to, receipt.ended)
    return total


def _figures(receipts: Sequence[Receipt], energy: TrialEnergy | None) -> dict[str, float | None]:
    rows, seconds = sum(receipt.result.rows for receipt in receipts), busy_seconds(receipts)
    joules = energy.joules if energy else None
    return {
        "seconds": seconds or None,
        "rows_per_second": rows / seconds if seconds else None,
        "joules": joules,
        "joules_per_1k_rows": 1000 * joules / rows if joules is not None and rows else None,
        "measured_share": energy.measured_share if energy else None,
        "coverage": energy.coverage if energy else None,
        "cost_usd": energy.cost_usd if energy else None,
    }


def _distinct(values: Iterable[str | None]) -> str | None:
    return ", ".join(sorted(set(filter(None, values)))) or None


def _overlap(one: Spread, other: Spread) -> bool:
    return one.low <= other.high and other.low <= one.high
