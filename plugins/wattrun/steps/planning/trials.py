"""Fetch each trial's model, try it on the sample, and settle how it runs and how it is graded."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pyarrow as pa

from wattrun.data import sample_shards
from wattrun.data.reading import distinct_values
from wattrun.energy.meters import visible_gpus
from wattrun.errors import InputError
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.preparation import prepare
from wattrun.inference.providers import Provider, check_gpus
from wattrun.inference.tasks import task_of
from wattrun.models.files import ModelFiles, fetch_model
from wattrun.quality.agreement import same_model
from wattrun.quality.grading import EXPECTED, MAX_CLASSES, answers_in, settle_grading
from wattrun.quality.metrics import load_metric, metric_name
from wattrun.quality.requirements import check_requirements
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.spec.sections.quality import METRICS, EvaluateSpec
from wattrun.spec.sweep import Combination, combinations
from wattrun.steps.naming import trial_keys
from wattrun.store.layout import Store
from wattrun.store.records.plan import Grading, Trial
from wattrun.store.records.results import Device
from wattrun.store.records.shards import Reading, Shard
from wattrun.store.staging import local_folder, stage_files


@dataclass(frozen=True)
class FetchedModel:
    files: ModelFiles
    folder: Path
    """Holds the files on this machine."""

    @property
    def size(self) -> int:
        return sum((self.folder / name).stat().st_size for name in self.files.files)


@contextmanager
def fetched_models(experiment: Experiment, store: Store) -> Iterator[dict[ModelSpec, FetchedModel]]:
    """`store` may be a scratch one, and then the experiment's own is only read."""
    fetched, exports = {}, [store.exports, Store(store.root.at(experiment.store)).exports]
    with ExitStack() as copies:
        folders: dict[str, Path] = {}
        for spec in dict.fromkeys(one.model for one in combinations(experiment)):
            model = fetch_model(spec, task_of(spec).model_files, store.root.at, *exports)
            if model.hash not in folders:
                staged = stage_files(model.files, store.model(model.hash))
                folders[model.hash] = copies.enter_context(local_folder(staged if store.root.is_local else model.files))
            fetched[spec] = FetchedModel(model, folders[model.hash])
        yield fetched


def plan_trials(
    experiment: Experiment,
    models: Mapping[ModelSpec, FetchedModel],
    reading: Reading,
    shards: list[Shard],
    store: Store,
) -> list[Trial]:
    assert experiment.data
    combined, sample, trials = combinations(experiment), sample_shards(shards), []
    grade = _grader(experiment, combined, reading, shards, store)
    for one, key in zip(combined, trial_keys(one.name for one in combined), strict=True):
        files, devices = models[one.model].files, _devices(one.compute, one.inference.device)
        workload = Workload(
            models[one.model].folder, one.model, one.inference, experiment.data, reading, sample, store.root.at
        )
        try:
            prepared = prepare(
                workload, store, model_hash=files.hash, devices=devices, in_sweep=len(combined) > 1, shards=shards
            )
            grading = grade(workload) if grade else None
        except InputError as error:
            raise InputError(f"{one.name}: {error}" if combined[1:] else str(error)) from None
        origin = {"model_hash": files.hash, "revision": files.revision, "source": files.source}
        trial = Trial(
            name=one.name,
            key=key,
            params=one.params,
            model=one.model,
            inference=one.inference,
            model_hash=files.hash,
            model_files=sorted(files.files),
            prepared=prepared.but(resolved=prepared.resolved and prepared.resolved.but(**origin)),
            grading=grading,
        )
        trials.append(trial)
    if experiment.output.uri and not experiment.evaluate and not all(same_model(trials[0], one) for one in trials):
        raise InputError("output.uri takes the chosen trial's rows, and different models need evaluate to be compared.")
    # Repeats take turns, so that drift in the machine does not favour one trial.
    again = range(2, experiment.repeats + 1)
    return trials + [trial.but(key=f"{trial.key}_repeat-{n}", repeat=n) for n in again for trial in trials]


def _grader(
    experiment: Experiment, combined: list[Combination], reading: Reading, shards: list[Shard], store: Store
) -> Callable[[Workload], Grading] | None:
    """Check `evaluate` and `choose`, and return what settles how each model is graded."""
    evaluate, model = experiment.evaluate, combined[0].model
    live = any(one.inference.request_rate for one in combined)
    if not evaluate:
        check_requirements(experiment.choose, None, live=live)
        return None
    setting = _metric_setting(evaluate, model)
    check_requirements(experiment.choose, metric_name(setting), live=live)
    metric = load_metric(setting, store.root.at)
    labels = distinct_values(shards, reading, EXPECTED, store.root.at, most=MAX_CLASSES)

    def grade(workload: Workload) -> Grading:
        loaded = LoadedModel(workload, Provider(1))
        loaded.reader.close()
        answers = answers_in(loaded.schema, workload.data)
        return settle_grading(setting, metric, answers, evaluate.answer, loaded.resolved.labels or [], pa.array(labels))

    return grade


def _metric_setting(evaluate: EvaluateSpec, model: ModelSpec) -> str:
    usual = next((name for first in task_of(model).metrics[:1] for name in METRICS if name.startswith(first)), None)
    if not (usual or model.processor):
        raise InputError(f"No metric suits {model.task}. To score text embeddings, use the task text-similarity.")
    if not (setting := evaluate.metric or usual):
        raise InputError(f"Set evaluate.metric to one of {', '.join(METRICS)}, or a Python file.")
    if setting.startswith("ndcg@") and not evaluate.group:
        raise InputError(f"{setting} ranks the rows of each query. Set evaluate.group, or another evaluate.metric.")
    return setting


def _devices(compute: ComputeSpec, asked: str) -> set[Device]:
    """The kinds of device that the workers may run the model on."""
    if compute.backend == "gce":
        return {"gpu" if asked != "cpu" and gpus_of(kind, compute) else "cpu" for kind in compute.machine_types}
    if asked == "cpu" or (asked == "auto" and not (any(distributions(name="onnxruntime-gpu")) and visible_gpus())):
        return {"cpu"}
    check_gpus(visible_gpus())
    return {"gpu"}
