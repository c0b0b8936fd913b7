"""Sum up each trial from its receipts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from wattrun.inference.serving.latency import merge_latency
from wattrun.inference.waiting import waiting_note
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.results import PrecisionChoice
from wattrun.store.records.shards import Receipt
from wattrun.store.records.summary import Spread, TrialSummary

if TYPE_CHECKING:
    from wattrun.energy.accounting.accounts import TrialEnergy

MOST_LISTED = 100


@dataclass(frozen=True)
class Finished:
    """A trial's summary, and where its first pass lies."""

    summary: TrialSummary
    trial: Trial
    folder: RunFolder


def summarize_trial(
    name: str,
    plan: Plan,
    folder: RunFolder,
    receipts: Mapping[str, list[Receipt]],
    energy: Mapping[str, TrialEnergy],
    machine_type: str | None,
    error: str | None,
) -> Finished:
    first, *_ = passes = [trial for trial in plan.trials if trial.name == name]
    results = [receipt.result for receipt in receipts[first.key]]
    # A repeat that was cut short would pull the means down.
    whole = [one for one in passes if results and len(receipts[one.key]) == len(results)]
    shares = len(plan.slot_rows) if plan.trials[1:] else 1
    each = [_figures(receipts[one.key], energy.get(one.key), shares) for one in whole] or [_figures([], None, 1)]
    known = {field: [value for one in each if (value := one[field]) is not None] for field in each[0]}
    means = {field: fmean(values) if values else None for field, values in known.items()}
    rows, truncated = sum(result.rows for result in results), [result.truncated_rows for result in results]
    means["rows_per_second"] = means["seconds"] and rows / means["seconds"]
    latency = merge_latency([receipt.result for one in whole for receipt in receipts[one.key]])
    choice = folder.tuning(first.key).find(PrecisionChoice) or PrecisionChoice(precision="fp32")
    resolved = first.prepared.resolved.model_dump(mode="json", exclude_none=True) if first.prepared.resolved else {}
    summary = TrialSummary(
        name=name,
        params=first.params,
        status="failed" if error else "ok" if choice.within_tolerance else "out_of_tolerance",
        error=error,
        machine_type=machine_type,
        resolved=_shortened(resolved | {"columns": plan.reading.columns}) | {"libraries": choice.libraries},
        rows=rows,
        reused_rows=plan.reuse.rows if plan.reuse else 0,
        rejected_rows=sum(result.rejected_rows for result in results) + (plan.reuse.rejected_rows if plan.reuse else 0),
        truncated_rows=None if None in truncated else sum(filter(None, truncated)),
        provider=_distinct(result.provider for result in results),
        precision=_distinct(result.precision for result in results),
        batch_limit=_distinct(result.batch_limit for result in results),
        worst_error=choice.worst_error,
        notes=[*choice.notes, *filter(None, [waiting_note(results)])],
        repeats=len(whole),
        spread={
            field: Spread(low=min(known[field]), high=max(known[field]))
            for field in ("joules_per_1k_rows", "rows_per_second", "cost_usd")
            if known[field][1:]
        },
        latency=latency and latency | {"achieved_rate": means["rows_per_second"] or 0},
        output_uri=folder.outputs(first.key).uri,
        rejects_uri=folder.rejects(first.key).uri if folder.rejects(first.key).names() else None,
        **means,
    )
    return Finished(summary, first, folder)


def busy_seconds(receipts: Iterable[Receipt]) -> float:
    """The time during which at least one of these shards was running."""
    total, covered_to = 0.0, float("-inf")
    for receipt in sorted(receipts, key=lambda receipt: receipt.started):
        total += max(0, receipt.ended - max(receipt.started, covered_to))
        covered_to = max(covered_to, receipt.ended)
    return total


def pass_seconds(receipts: Iterable[Receipt], shares: int) -> float:
    """The time of the slowest share. Workers drift apart over a sweep, so the wall clock would favour early trials."""
    by_share: dict[int, list[Receipt]] = {}
    for receipt in receipts:
        by_share.setdefault(receipt.shard % shares, []).append(receipt)
    return max(map(busy_seconds, by_share.values()), default=0)


def _figures(receipts: Sequence[Receipt], energy: TrialEnergy | None, shares: int) -> dict[str, float | None]:
    rows, seconds = sum(receipt.result.rows for receipt in receipts), pass_seconds(receipts, shares)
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


def _shortened(value: Any) -> Any:
    """A thousand class names for each trial would swamp XCom. The plan has them all."""
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items()}
    is_long = isinstance(value, list) and len(value) > MOST_LISTED
    return [*value[:MOST_LISTED], f"and {len(value) - MOST_LISTED:,} more"] if is_long else value
