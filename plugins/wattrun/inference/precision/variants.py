"""Make the variants of a model that suit a device, and check each on the CPU."""

import numpy as np

from wattrun.errors import FatalError, InputError
from wattrun.inference.batching.sizing import starting_budget
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.precision import convert
from wattrun.inference.precision.checking import Checker, split
from wattrun.inference.precision.runnable import Graphs, Runnable
from wattrun.inference.providers import Provider
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.store.records.results import Preparation, Variant


def make_variants(model: LoadedModel, target: Provider, settings: InferenceSpec, graphs: Graphs) -> Preparation:
    asked, variants, notes = settings.precision, [], []
    if asked == "fp32":
        return Preparation()
    checker = Checker(model, split(model.sample, calibration=False), starting_budget(model, settings))
    for precision in target.precisions if asked == "auto" else [asked]:
        variant = Variant(device=target.device, precision=precision)
        try:
            if not checker.rows:
                raise FatalError("there are too few rows to check it on")
            if precision == "tf32":
                variants.append(variant)
                continue
            if precision == "fp16":
                graph = convert.to_fp16(model.graph)
            else:
                rows, works = model.predictor.constraints.fixed_rows or 1, split(model.sample, calibration=True)
                feeds = [work.encoded.feeds(np.full(rows, row)) for work in works for row in work.rows]
                graph = convert.to_int8(model.graph, feeds, model.provider.threads, signed=target.signed_int8)
            check = checker.check(Runnable.of(model, variant, graph), settings.tolerance)
            variants.append(variant.but(graph=graphs.save(graph), check=check))
        except FatalError as error:
            if asked != "auto":
                raise InputError(
                    f"The model cannot run in {asked}: {error}. Set inference.precision to auto or fp32."
                ) from None
            notes.append(f"{precision}: {error}.")
    return Preparation(variants=variants, notes=notes)
