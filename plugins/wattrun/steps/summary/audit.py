"""The last word on rows: a run is green only if the receipts and the files account for each row once."""

from collections.abc import Mapping

from wattrun.errors import count
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan
from wattrun.store.records.shards import Receipt


def audit_rows(plan: Plan, receipts: Mapping[str, list[Receipt]], folder: RunFolder) -> str | None:
    """Say what is wrong with the output, if anything is."""
    assert plan.experiment.data
    planned, allowed = sum(plan.slot_rows), plan.experiment.data.max_rejected_rows
    for trial in plan.trials:
        results = [receipt.result for receipt in receipts[trial.key]]
        rejected = sum(result.rejected_rows for result in results)
        done = sum(result.rows for result in results) + rejected
        if done != planned:
            return f"{trial.key} got through {done:,} of {count(planned, 'row')}."
        if rejected > allowed:
            first = next(result.first_rejection for result in results if result.rejected_rows)
            return (
                f"{count(rejected, 'row')} could not be used, and data.max_rejected_rows is {allowed}. "
                f"The first: {first}\nThey are listed in {folder.rejects(trial.key).uri}."
            )
        if len({result.precision for result in results}) > 1:
            return f"The workers ran {trial.key} in different precisions. Set inference.precision, and run again."
        expected = {folder.output(trial.key, shard).name for shard in range(plan.shards)}
        if missing := expected.difference(folder.outputs(trial.key).names()):
            return f"{folder.outputs(trial.key).uri} has lost {count(len(missing), 'file')}. Start a new run."
    return None
