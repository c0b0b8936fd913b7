"""Freeze a run's settings, models and shards in the store."""

import datetime as dt
import logging
import time
import uuid

from wattrun.data import sample_shards
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import with_disk_for
from wattrun.spec.sweep import by_machine, combinations
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.steps.estimate.ceiling import worst_case
from wattrun.steps.folders import RunFolders, machine_folders, planned_requests, request_for
from wattrun.steps.planning.inputs import Inputs, gather_inputs
from wattrun.steps.planning.resume import can_resume
from wattrun.steps.planning.reuse import reuse_unchanged
from wattrun.steps.planning.shares import deal_shares, read_shards
from wattrun.steps.summary.finish import close_abandoned
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.layout import RunFolder
from wattrun.store.location import Credentials
from wattrun.store.records.plan import Plan
from wattrun.store.staging import stage_code, stage_shards
from wattrun.store.turns import taking_turn

log = logging.getLogger(__name__)


def plan_run(
    experiment: Experiment, run_id: str, key: str, date: dt.date, credentials: Credentials | None
) -> GroupRequest:
    """Raises InputError for bad input, and NoDataError for a date with nothing to do.

    Returns the request of the first machine. `planned_requests` gives those of all.
    """
    plan = Plan(experiment=experiment, run_id=run_id, date=date, planned_at=time.time())
    folders = RunFolders(experiment, key, credentials)
    store = folders.store
    store.root.check_reachable()
    # Until the plan is written, nothing else tells `wattrun clean` that what it stages is needed.
    with taking_turn(store.turns, uuid.uuid4().hex, shared=True):
        inputs = gather_inputs(experiment, date, store)
        code_hash = stage_code(store, with_pip=experiment.compute.backend == "gce") if inputs.trials else ""
        last = folders.last_planned()
        if resumes := bool(last and can_resume(last, experiment, inputs, code_hash)):
            assert last
            log.info("Resuming in %s.", last.root.uri)
        elif last:
            # A run that is cleared half-way comes back here without passing its teardown and its summary.
            runs = [RunContext(request, credentials) for request in planned_requests(last)]
            for run in runs:
                delete_groups(run)
            close_abandoned(runs[0])
        first = last if last and resumes else folders.fresh()
        parts = by_machine(experiment)
        plan = plan.but(code_hash=code_hash, comparison=experiment if parts[1:] else None)
        # The first folder's plan comes last, since it is what says that the run is planned.
        for folder, part in reversed([*zip(machine_folders(first, experiment), parts, strict=True)]):
            planned = _fill(plan.but(experiment=part), inputs, folder, folder.plan.read(Plan) if resumes else None)
            folder.plan.write(planned)
            if planned.slot_rows and (ceiling := worst_case(part, len(planned.slot_rows))):
                log.info("%s", ceiling)
    log.info("Planned %s.", inputs.describe())
    return request_for(first, planned)


def _fill(plan: Plan, inputs: Inputs, folder: RunFolder, resumed: Plan | None) -> Plan:
    """One machine's plan, with its shares written."""
    experiment, compute = plan.experiment, plan.experiment.compute
    if experiment.logs:
        return plan.but(logs=inputs.sources)
    names = {one.name for one in combinations(experiment)}
    trials, shards = [trial for trial in inputs.trials if trial.name in names], inputs.shards
    if compute.backend == "gce":
        shards = stage_shards(shards, folder.store)
        compute = with_disk_for(compute, inputs.model_bytes)
    plan = plan.but(
        experiment=experiment.model_copy(update={"compute": compute}),
        trials=trials,
        reading=inputs.reading,
        shards=len(shards),
        sample=sample_shards(shards),
        warnings=inputs.warnings,
    )
    if resumed:
        kept = [new.but(key=old.key) for new, old in zip(trials, resumed.trials, strict=True)]
        plan = plan.but(trials=kept, planned_at=resumed.planned_at, shards=resumed.shards, reuse=resumed.reuse)
        shards = read_shards(folder)
    elif experiment.output.incremental:
        plan, shards = reuse_unchanged(plan, shards, folder)
    return plan.but(slot_rows=deal_shares(folder, shards, min(inputs.workers, compute.size, len(shards))))
