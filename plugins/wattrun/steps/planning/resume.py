"""Whether a run carries on in its last folder. Results of different settings, models or data never share one."""

from collections.abc import Iterable

import pyarrow.parquet as pq

from wattrun.data import sample_shards
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.providers import Provider
from wattrun.inference.tasks.compare import differences
from wattrun.inference.writer import output_table
from wattrun.spec.experiment import Experiment
from wattrun.spec.settings import settings_with
from wattrun.spec.sweep import by_machine, combinations
from wattrun.steps.folders import machine_folders
from wattrun.steps.planning.inputs import Inputs
from wattrun.steps.planning.shares import read_shards
from wattrun.store.layout import RunFolder
from wattrun.store.matching import Source
from wattrun.store.records.plan import FileIndex, Plan, Trial
from wattrun.store.records.shards import Shard
from wattrun.store.records.summary import Summary
from wattrun.store.staging import local_folder

ROUNDING = 1e-3


def can_resume(first: RunFolder, experiment: Experiment, inputs: Inputs, code_hash: str) -> bool:
    """A finished result is kept as it is. Zones, time limits and the like may change between tries."""
    summary, plan = first.summary.find(Summary), first.plan.read(Plan)
    if summary and summary.status != "failed":
        return False
    if plan.experiment.logs or experiment.logs:
        return plan.logs == inputs.sources
    parts, folders = by_machine(experiment), machine_folders(first, plan.comparison or plan.experiment)
    return len(parts) == len(folders) and all(
        _is_same_work(folder, part, inputs, code_hash) for folder, part in zip(folders, parts, strict=True)
    )


def _is_same_work(folder: RunFolder, experiment: Experiment, inputs: Inputs, code_hash: str) -> bool:
    plan, names = folder.plan.read(Plan), {one.name for one in combinations(experiment)}
    trials = [trial for trial in inputs.trials if trial.name in names]
    if [*map(_asked, plan.trials)] != [*map(_asked, trials)] or not folder.slots.names():
        return False
    if any(plan.experiment.setting(name) != experiment.setting(name) for name in settings_with("shapes_results")):
        return False
    shards, index = read_shards(folder), folder.files.find(FileIndex)
    before, now = {file.source: file.rows for file in index.files} if index else _rows(shards), _rows(inputs.shards)
    if [*before.values()] != [*now.values()] or not all(map(Source.same_content, before, now, strict=False)):
        return False
    return plan.code_hash == code_hash or all(
        _answers_as_before(folder, old, new, shards, experiment, inputs)
        for old, new in zip(plan.trials, trials, strict=True)
    )


def _asked(trial: Trial) -> object:
    return trial.model, trial.inference, trial.model_hash, trial.repeat


def _rows(shards: Iterable[Shard]) -> dict[Source, int]:
    rows: dict[Source, int] = {}
    for part in (part for shard in shards for part in shard.parts):
        rows[part.source] = rows.get(part.source, 0) + part.stop - part.start
    return rows


def _answers_as_before(
    folder: RunFolder, old: Trial, new: Trial, shards: list[Shard], experiment: Experiment, inputs: Inputs
) -> bool:
    """Another release may have run the model differently. Its rows are kept only if this one gives them too."""
    written = set(folder.outputs(old.key).names())
    shard = next((shard for shard in shards if folder.output(old.key, shard.index).name in written), None)
    if shard is None:
        return old.inference.precision == "fp32"
    assert experiment.data
    stored, sample = folder.store.model(new.model_hash), sample_shards([shard])[:1]
    with local_folder({name: stored / name for name in new.model_files}) as files:
        workload = Workload(files, new.model, new.inference, experiment.data, inputs.reading, sample, stored.at)
        model = LoadedModel(workload, Provider(1))
        model.reader.close()
    rows = model.first
    found = output_table(rows.chunk, model.predictor.answer(rows.encoded, rows.rows[:, None]))
    with folder.output(old.key, shard.index).open() as stream:
        kept = pq.read_table(stream).slice(0, len(found))
    comparable = old.inference.precision == "fp32" and kept.shape == found.shape and kept.schema.equals(found.schema)
    return comparable and bool(differences(kept, found).max() < ROUNDING)
