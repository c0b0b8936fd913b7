"""Find and check everything that a run reads, so that bad input costs no VM."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from wattrun.compute.cores import usable_cores
from wattrun.data import cut_shards, find_sources
from wattrun.energy.meters import visible_gpus
from wattrun.errors import InputError, WattrunError, count
from wattrun.inference.tasks import task_of
from wattrun.inference.tasks.encoders.columns import model_needs
from wattrun.quality.grading import EXPECTED, GROUP
from wattrun.report.mlflow import check_installed
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import gpus_of, refuse_unsupported_gpus
from wattrun.spec.sweep import by_machine
from wattrun.spec.values import for_date
from wattrun.steps.planning.trials import fetched_models, plan_trials
from wattrun.steps.workers.budget import check_budget
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.publishing import check_destination
from wattrun.store.records.plan import Trial
from wattrun.store.records.shards import Reading, Shard

_ANY_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


class NoDataError(WattrunError):
    """This date has no data, though others do. The run is skipped."""


@dataclass(frozen=True)
class Inputs:
    sources: list[Source]
    trials: list[Trial] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading)
    workers: int = 0
    model_bytes: int = 0
    warnings: list[str] = field(default_factory=list)

    def describe(self) -> str:
        if not self.trials:
            return count(len(self.sources), "log")
        rows, files = count(sum(shard.rows for shard in self.shards), "row"), count(len(self.sources), "file")
        return f"{rows} from {files}, in {count(len(self.trials), 'trial')} on {count(self.workers, 'worker')}"


def gather_inputs(experiment: Experiment, date: dt.date, store: Store) -> Inputs:
    """Copies of models and data go into `store`."""
    model, data, compute = experiment.model, experiment.data, experiment.compute
    if model is None or data is None:
        from wattrun.energy.logs import Stated, find_logs

        find = partial(find_logs, stated=Stated.in_settings(experiment.energy))
        return Inputs(_for_date(find, store.root.at(experiment.input_uri), date, "logs"))
    machines = by_machine(experiment)
    for machine in machines:
        _check_machine(machine)
    _check_destinations(experiment, date, store)
    content = task_of(model).reads
    sources = _for_date(lambda uri: find_sources(data, content, uri), store.root.at(data.uri), date, "data.uri")
    workers, warnings = max(machine.compute.size for machine in machines), []
    if compute.backend == "local" and workers > usable_cores():
        workers = usable_cores()
        warnings.append(f"compute.size is {compute.size}, but this machine has cores for only {workers} workers.")
    with fetched_models(experiment, store) as models:
        needs = (
            model_needs([(one.folder, spec) for spec, one in models.items()], data) if content == "numbers" else None
        )
        evaluate, whole_files = experiment.evaluate, experiment.output.incremental
        also = {EXPECTED: evaluate.label} | ({GROUP: evaluate.group} if evaluate.group else {}) if evaluate else {}
        shards, reading = cut_shards(
            sources, data, content, workers, store.staged_data, needs=needs, also=also, whole_files=whole_files
        )
        if not shards:
            problem = NoDataError if "{date}" in data.uri else InputError
            raise problem(f"The files at {for_date(data.uri, date)} have no rows.")
        trials = plan_trials(experiment, models, reading, shards, store)
        model_bytes = sum({one.files.hash: one.size for one in models.values()}.values())
    warnings += [*reading.notes, *(warning for trial in trials for warning in trial.prepared.warnings)]
    return Inputs(sources, trials, shards, reading, min(workers, len(shards)), model_bytes, [*dict.fromkeys(warnings)])


def _for_date(find: Callable[[Location], list[Source]], pattern: Location, date: dt.date, setting: str) -> list[Source]:
    dated = pattern.at(for_date(pattern.uri, date))
    if sources := find(dated):
        return sources
    if dated == pattern:
        raise InputError(f"{setting}: no files match {dated.uri}.")
    if find(pattern.at(pattern.uri.replace("{date}", _ANY_DATE))):
        raise NoDataError(f"There is nothing for {date} at {dated.uri}, though other dates have files.")
    raise InputError(f"{setting}: no files match {pattern.uri}, for {date} or any other date. Check the path.")


def _check_destinations(experiment: Experiment, date: dt.date, store: Store) -> None:
    if experiment.track.mlflow:
        check_installed()
    if experiment.output.uri:
        destination = store.root.at(for_date(experiment.output.uri, date))
        source = for_date(experiment.input_uri, date)
        if any(map(PurePosixPath(destination.uri, "wattrun-0.parquet").full_match, [source, f"{source}/**"])):
            raise InputError("output.uri lies within data.uri, so each run would read the last one's rows. Move it.")
        check_destination(destination)


def _check_machine(experiment: Experiment) -> None:
    compute = experiment.compute
    refuse_unsupported_gpus(compute)
    check_budget(experiment)
    if experiment.inference.device != "gpu":
        return
    if compute.backend == "local" and not visible_gpus():
        raise InputError("inference.device is gpu, but the NVIDIA driver shows no GPU on this machine.")
    for machine_type in compute.machine_types if compute.backend == "gce" else []:
        if gpus_of(machine_type, compute) is None:
            raise InputError(f"inference.device is gpu, but {machine_type} in compute.machine_types has no GPU.")
