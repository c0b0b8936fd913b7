"""What the store's finished runs say about the speed of a model on a machine."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import attached_gpus
from wattrun.store.layout import RunFolder, Store
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.summary import Summary

NEWEST_RUNS = 200


@dataclass(frozen=True)
class Usage:
    """Of one machine."""

    seconds: float
    joules: float | None


@dataclass(frozen=True)
class Measurement:
    """One trial of a past run."""

    trial: Trial
    experiment: Experiment
    machine_type: str
    run: str
    rows: int
    per_row: Usage
    overhead: Usage
    """All of the run that was not inference: boot, warm-up and idling."""
    is_from_sensors: bool

    def is_of(self, trial: Trial, experiment: Experiment, machine_type: str) -> bool:
        """The model goes by its content, wherever it was read from."""
        return (
            (trial.model_hash, trial.inference, machine_type)
            == (self.trial.model_hash, self.trial.inference, self.machine_type)
            and trial.model.model_dump(exclude={"uri"}) == self.trial.model.model_dump(exclude={"uri"})
            and attached_gpus(machine_type, experiment.compute) == attached_gpus(machine_type, self.experiment.compute)
        )

    def has_data_of(self, experiment: Experiment) -> bool:
        ours, theirs = (one.data and (one.data.uri, one.data.columns) for one in (experiment, self.experiment))
        return ours == theirs


def measurements(store: Store) -> list[Measurement]:
    """Newest first."""
    summaries = [summary for name in store.experiments() for summary in store.history(name).read_all(Summary)]
    finished = [summary for summary in summaries if summary.status in ("success", "partial") and summary.energy.vms]
    newest = sorted(finished, key=lambda summary: summary.started, reverse=True)[:NEWEST_RUNS]
    with ThreadPoolExecutor(16) as pool:
        plans = pool.map(lambda one: RunFolder(store.root.at(one.summary_uri or "").parent).plan.find(Plan), newest)
        return [found for summary, plan in zip(newest, plans, strict=True) if plan for found in _of_run(summary, plan)]


def _of_run(summary: Summary, plan: Plan) -> Iterator[Measurement]:
    supplied = {attempt.machine_type for attempt in summary.attempts if attempt.outcome == "ready"}
    if len(supplied) != 1:
        return
    (machine_type,), vms = supplied, summary.energy.vms
    machines = 1 if machine_type == "local" else min(len(plan.slot_rows), len(vms))
    # The time that a run took says nothing once it has waited for a zone, or for someone to resume it.
    if machine_type == "local" and len(summary.attempts) == 1:
        life = (summary.finished - summary.started).total_seconds()
    else:
        life = sum(vm.seconds for vm in vms) / len(plan.slot_rows[: len(vms)])
    working = sum((trial.seconds or 0) * trial.repeats for trial in summary.trials)
    joules = summary.energy.joules
    overhead = Usage(max(0, life - working), joules and (joules - summary.energy.phases["inference"]) / machines)
    trials = {trial.name: trial for trial in plan.trials}
    for result in summary.trials:
        if result.seconds and (rows := result.rows):
            yield Measurement(
                trial=trials[result.name],
                experiment=plan.experiment,
                machine_type=machine_type,
                run=f"{summary.experiment}/{summary.run_id}",
                rows=rows,
                per_row=Usage(result.seconds * machines / rows, result.joules and result.joules / rows),
                overhead=overhead,
                is_from_sensors=bool(result.measured_share),
            )
