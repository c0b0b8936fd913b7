"""All that a CPU can do for a trial before any machine is paid for: try the model, convert it and check it."""

import os
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

from wattrun.errors import InputError, count
from wattrun.inference.loaded import LoadedModel, Workload
from wattrun.inference.precision.checking import refusal
from wattrun.inference.precision.runnable import Graphs
from wattrun.inference.providers import Provider, on_the_cpu, provider_of
from wattrun.store.layout import Store
from wattrun.store.records.results import Device, Preparation
from wattrun.store.records.shards import Shard
from wattrun.store.staging import digest

CONVERSION_TOKENS = 60_000
"""Converting a model takes about as long as running this many tokens, or table rows, through it."""
SAMPLE_PASSES = 5
"""Calibrating and checking take about as long as running the sample this many times."""
IMAGE_TOKENS = 200


def prepare(
    workload: Workload,
    store: Store,
    *,
    model_hash: str,
    devices: Collection[Device],
    in_sweep: bool = False,
    shards: Sequence[Shard] = (),
) -> Preparation:
    """`devices` are the kinds that workers may have, and `shards` all of the run's.

    Raises InputError if model and data do not fit together, or, outside a sweep, if the precision is out of tolerance.
    """
    settings, model = workload.inference, LoadedModel(workload, Provider(os.process_cpu_count() or 1))
    with closing(model.reader), closing(model.predictor):
        _refuse_bad_rows(model, workload.data.max_rejected_rows)
        warnings, targets = _batching_warnings(model, workload), {}
        operators = [operator for operator, _ in model.predictor.sessions[0].placement()]
        for target in (provider_of(device, 1) for device in sorted(devices)):
            if operator := target.leaves_to_the_cpu(target.expected_placement(operators)):
                warnings.append(on_the_cpu(operator, settings))
                target = model.provider
            if settings.precision == "tf32" and not target.has_tf32:
                raise InputError("inference.precision is tf32, which only a GPU has. Set it to auto or fp32.")
            targets[target.device] = target
        if settings.precision in ("auto", "fp32") and not _repays_converting(model, workload):
            notes = ["The job is too small for a conversion to save time."] * (settings.precision == "auto")
            made = [Preparation(notes=notes)]
        else:
            made = [_variants(model, workload, shards, each, Graphs(store), model_hash) for each in targets.values()]
    variants = [variant for one in made for variant in one.variants]
    for variant in variants if not in_sweep else ():
        if variant.precision == settings.precision and variant.check and not variant.check.passes(settings.outliers):
            raise InputError(refusal(variant.precision, variant.check, settings))
    notes = list(dict.fromkeys(note for one in made for note in one.notes))
    return Preparation(variants=variants, in_sweep=in_sweep, resolved=model.resolved, notes=notes, warnings=warnings)


def _refuse_bad_rows(model: LoadedModel, allowed: int) -> None:
    """Photos are slow to decode, so only the first few are looked at."""
    works = [work for work in ([model.first] if model.task.reads == "images" else model.sample) if work.faults]
    if (found := sum(len(work.faults) for work in works)) > allowed:
        first = works[0].chunk.describe(*min(works[0].faults.items()))
        raise InputError(
            f"At least {count(found, 'row')} cannot be used, and data.max_rejected_rows is {allowed}. "
            f"The first is {first.rstrip('.')}. Mend the data, or raise that setting."
        )


def _batching_warnings(model: LoadedModel, workload: Workload) -> list[str]:
    constraints, warnings = model.predictor.constraints, []
    if constraints.alone and sum(shard.stands_for for shard in workload.sample) > 1:
        warnings.append(f"Rows run one at a time, which is slower, because {constraints.alone}.")
    if constraints.fixed_rows and workload.inference.batch_size not in ("auto", constraints.fixed_rows):
        warnings.append(f"The model takes exactly {constraints.fixed_rows} row(s) at a time, whatever batch_size says.")
    return warnings


def _repays_converting(model: LoadedModel, workload: Workload) -> bool:
    """Cost and saving both grow with the model, so counting tokens settles it, and the same way on every machine."""
    lengths = model.first.encoded.lengths
    tokens = IMAGE_TOKENS if model.task.reads == "images" else 1 if lengths is None else float(lengths.mean())
    rows = sum(shard.stands_for - SAMPLE_PASSES * shard.rows for shard in workload.sample)
    return rows * tokens > CONVERSION_TOKENS


def _variants(
    model: LoadedModel, workload: Workload, shards: Sequence[Shard], target: Provider, graphs: Graphs, model_hash: str
) -> Preparation:
    """They are kept under a hash of everything that shapes them, this package's code included."""
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]
    settings = workload.inference.model_dump(include={"precision", "tolerance", "outliers"})
    data = workload.data, workload.reading, workload.sample, shards
    kept = graphs / f"{digest(model_hash, workload.model, settings, target.device, *data, *code)}.json"
    made = kept.find(Preparation)
    if not (made and all((graphs / variant.graph).exists() for variant in made.variants if variant.graph)):
        from wattrun.inference.precision.variants import Converter

        kept.write(made := Converter(model, workload, target, shards).convert(graphs))
    return made
