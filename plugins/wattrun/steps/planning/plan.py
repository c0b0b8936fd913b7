"""Freeze a run's settings, models and shards in the store."""

import datetime as dt
import logging
import time

from wattrun.compute.backend import WorkerBoot
from wattrun.data import sample_shards
from wattrun.spec.experiment import Experiment
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.steps.folders import RunFolders
from wattrun.steps.naming import owner_name
from wattrun.steps.planning.inputs import gather_inputs
from wattrun.steps.planning.resume import can_resume
from wattrun.steps.planning.shares import deal_shares
from wattrun.steps.workers.teardown import delete_groups
from wattrun.store.layout import RunFolder
from wattrun.store.location import Credentials
from wattrun.store.records.plan import Plan
from wattrun.store.staging import stage_code, stage_shards

log = logging.getLogger(__name__)


def plan_run(
    experiment: Experiment, run_id: str, key: str, date: dt.date, credentials: Credentials | None
) -> GroupRequest:
    """Raises InputError for bad input, and NoDataError for a date with nothing to do."""
    planned_at = time.time()
    folders = RunFolders(experiment, key, credentials)
    store = folders.store
    store.root.check_reachable()
    inputs = gather_inputs(experiment, date, store)
    code_hash = stage_code(store, with_pip=experiment.compute.backend == "gce") if inputs.trials else ""

    def request_for(folder: RunFolder, planned: Experiment) -> GroupRequest:
        owner = owner_name(experiment.name, experiment.store, key)
        return GroupRequest(
            owner=owner,
            prefix=f"{owner}-{folder.root.name}",
            experiment=experiment.name,
            compute=planned.compute,
            size=inputs.workers,
            boot=WorkerBoot(run_uri=folder.root.uri, code_uri=store.code(code_hash).uri, code_hash=code_hash),
        )

    last = folders.last_planned()
    if last and can_resume(last, experiment, inputs):
        log.info("Resuming in %s.", last.root.uri)
        folder, planned_at = last, last.plan.read(Plan).planned_at
    else:
        if last:
            # A run that is cleared half-way comes back here without passing its teardown.
            delete_groups(RunContext(request_for(last, last.plan.read(Plan).experiment), credentials))
        folder = folders.fresh()

    shards = stage_shards(inputs.shards, store) if experiment.compute.backend == "gce" else inputs.shards
    plan = Plan(
        experiment=experiment,
        run_id=run_id,
        date=date,
        planned_at=planned_at,
        code_hash=code_hash,
        trials=inputs.trials,
        reading=inputs.reading,
        shards=len(shards),
        slot_rows=deal_shares(folder, shards, inputs.workers),
        sample=sample_shards(shards) if shards else [],
        logs=inputs.sources if experiment.logs else [],
        warnings=inputs.warnings,
    )
    folder.plan.write(plan)
    log.info("Planned %s.", inputs.describe())
    return request_for(folder, experiment)
