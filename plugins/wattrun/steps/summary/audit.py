"""The last word on rows: a run is green only if the receipts and the files account for each row once."""

from collections.abc import Sequence

from wattrun.errors import count
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.shards import Receipt


def audit_rows(plan: Plan, trial: Trial, receipts: Sequence[Receipt], folder: RunFolder) -> str | None:
    """Say what is wrong with one pass's output, if anything is."""
    assert plan.experiment.data
    planned, allowed = sum(plan.slot_rows), plan.experiment.data.max_rejected_rows
    results = [receipt.result for receipt in receipts]
    rejected = sum(result.rejected_rows for result in results)
    done = sum(result.rows for result in results) + rejected
    if done != planned:
        return f"{trial.name} got through {done:,} of {count(planned, 'row')}."
    if (rejected := rejected + (plan.reuse.rejected_rows if plan.reuse else 0)) > allowed:
        first = next((f" The first: {result.first_rejection}" for result in results if result.rejected_rows), "")
        return (
            f"{count(rejected, 'row')} could not be used, and data.max_rejected_rows is {allowed}.{first}\n"
            f"They are listed in {folder.rejects(trial.key).uri}."
        )
    if len({result.precision for result in results}) > 1:
        return f"The workers ran {trial.name} in different precisions. Set inference.precision, and run again."
    expected = {folder.output(trial.key, shard).name for shard in range(plan.shards)}
    if missing := expected.difference(folder.outputs(trial.key).names()):
        return f"{folder.outputs(trial.key).uri} has lost {count(len(missing), 'file')}."
    return None
