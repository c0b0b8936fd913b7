"""Find and check everything that a run reads, so that bad input costs no VM."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distributions

from wattrun.compute.cores import usable_cores
from wattrun.data import cut_shards, find_sources, sample_shards
from wattrun.energy.meters import visible_gpus
from wattrun.errors import InputError, WattrunError, count
from wattrun.inference.loaded import Workload
from wattrun.inference.preparation import prepare
from wattrun.inference.tasks import task_of
from wattrun.models.files import fetch_model
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.sweep import combinations
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.plan import Trial
from wattrun.store.records.results import Device
from wattrun.store.records.shards import Reading, Shard
from wattrun.store.staging import local_folder, stage_files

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
    _check_device(experiment)
    content = task_of(model).reads
    sources = _for_date(lambda uri: find_sources(data, content, uri), store.root.at(data.uri), date, "data.uri")
    workers, warnings = compute.size, []
    if compute.backend == "local" and workers > usable_cores():
        workers = usable_cores()
        warnings.append(f"compute.size is {compute.size}, but this machine has cores for only {workers} workers.")
    shards, reading = cut_shards(sources, data, content, workers, store.staged_data)
    if not shards:
        problem = NoDataError if "{date}" in data.uri else InputError
        raise problem(f"The files at {data.uri.replace('{date}', str(date))} have no rows.")
    trials, notes = _trials(experiment, reading, shards, store)
    return Inputs(sources, trials, shards, reading, min(workers, len(shards)), list(dict.fromkeys(warnings + notes)))


def _for_date(find: Callable[[Location], list[Source]], pattern: Location, date: dt.date, setting: str) -> list[Source]:
    dated = pattern.at(pattern.uri.replace("{date}", str(date)))
    if sources := find(dated):
        return sources
    if dated == pattern:
        raise InputError(f"{setting}: no files match {dated.uri}.")
    if find(pattern.at(pattern.uri.replace("{date}", _ANY_DATE))):
        raise NoDataError(f"There is nothing for {date} at {dated.uri}, though other dates have files.")
    raise InputError(f"{setting}: no files match {pattern.uri}, for {date} or any other date. Check the path.")


def _check_device(experiment: Experiment) -> None:
    compute = experiment.compute
    if experiment.inference.device != "gpu":
        return
    if compute.backend == "local" and not visible_gpus():
        raise InputError("inference.device is gpu, but the NVIDIA driver shows no GPU on this machine.")
    for machine_type in compute.machine_types if compute.backend == "gce" else []:
        if gpus_of(machine_type, compute) is None:
            raise InputError(f"inference.device is gpu, but {machine_type} in compute.machine_types has no GPU.")


def _trials(
    experiment: Experiment, reading: Reading, shards: list[Shard], store: Store
) -> tuple[list[Trial], list[str]]:
    assert experiment.data
    trials, warnings, sample = [], [], sample_shards(shards)
    combined = combinations(experiment)
    companions = task_of(combined[0].model).model_files
    models = {
        spec: fetch_model(spec, companions, store.root.at, exports=store.exports)
        for spec in dict.fromkeys(one.model for one in combined)
    }
    for number, one in enumerate(combined, 1):
        model = models[one.model]
        staged = stage_files(model.files, store.model(model.hash))
        with local_folder(staged if store.root.is_local else model.files) as folder:
            workload = Workload(folder, one.model, one.inference, experiment.data, reading, sample, store.root.at)
            devices = _devices(experiment.compute, one.inference.device)
            prepared = prepare(
                workload, store, model_hash=model.hash, devices=devices, in_sweep=len(combined) > 1, shards=shards
            )
        warnings += prepared.warnings
        trial = Trial(
            name=one.name,
            key=f"trial-{number}",
            params=one.params,
            model=one.model,
            inference=one.inference,
            model_hash=model.hash,
            model_files=sorted(model.files),
            prepared=prepared,
        )
        trials.append(trial)
    # Repeats take turns, so that drift in the machine does not favour one trial.
    repeats = [
        trial.model_copy(update={"key": f"{trial.key}-repeat-{repeat}", "repeat": repeat})
        for repeat in range(2, experiment.repeats + 1)
        for trial in trials
    ]
    return trials + repeats, warnings


def _devices(compute: ComputeSpec, asked: str) -> set[Device]:
    """The kinds of device that the workers may run the model on."""
    if asked != "auto":
        return {"gpu" if asked == "gpu" else "cpu"}
    if compute.backend == "local":
        return {"gpu" if any(distributions(name="onnxruntime-gpu")) and visible_gpus() else "cpu"}
    return {"gpu" if gpus_of(machine_type, compute) else "cpu" for machine_type in compute.machine_types}
