"""Expand `compare` and `sweep` into the settings of each trial."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.spec.settings import settings_with, short_name
from wattrun.spec.validation import Locate, nowhere, validate

MAX_MACHINES = 9


@dataclass(frozen=True)
class Combination:
    name: str
    compared: str
    """Its entry in `compare`, if there is one."""
    params: dict[str, Any]
    model: ModelSpec
    inference: InferenceSpec
    compute: ComputeSpec


def combinations(experiment: Experiment, locate: Locate = nowhere) -> list[Combination]:
    if experiment.model is None:
        return []
    _check(experiment, locate)
    swept = [dict(zip(experiment.sweep, values, strict=True)) for values in product(*experiment.sweep.values())]
    found = [_combine(experiment, name, choice, locate) for name in experiment.compare or [""] for choice in swept]
    if len({one.compute.model_dump_json() for one in found}) > MAX_MACHINES:
        raise InputError(f"{locate(('compare',))}A run may compare at most {MAX_MACHINES} machines.")
    return list({one.name: one for one in found}.values())


def by_machine(experiment: Experiment) -> list[Experiment]:
    """An ordinary experiment for each kind of machine that `compare` names. They share the budget equally."""
    machines: dict[str, list[Combination]] = {}
    for one in combinations(experiment):
        machines.setdefault(one.compute.model_dump_json(), []).append(one)

    def alone(trials: list[Combination]) -> Experiment:
        compute, cap = trials[0].compute, experiment.compute.max_cost_usd
        compare = {one.compared: experiment.compare[one.compared] for one in trials if one.compared}
        shared = compute.model_copy(update={"max_cost_usd": cap and cap / len(machines)})
        return experiment.model_copy(update={"compute": shared, "compare": compare})

    return [alone(trials) for trials in machines.values()] or [experiment]


def _check(experiment: Experiment, locate: Locate) -> None:
    swept, machine = settings_with("swept"), settings_with("machine")
    for dotted in experiment.sweep:
        if dotted not in swept:
            advice = "Use compare for machines." if dotted in machine else f"These can: {_listed(swept)}."
            raise InputError(f"{locate(('sweep', dotted))}{dotted} cannot be swept. {advice}")
    for name, settings in experiment.compare.items():
        for dotted in settings or {}:
            place = locate(("compare", name, dotted))
            if dotted not in swept + machine:
                raise InputError(f"{place}Trials cannot differ in {dotted}. They can in {_listed(swept + machine)}.")
            if dotted in experiment.sweep:
                raise InputError(f"{place}{dotted} is set by both {name} and sweep. Keep one.")
            if dotted in machine and experiment.compute.backend == "local":
                raise InputError(f"{place}The local backend has one machine, so {name} cannot set {dotted}.")


def _combine(experiment: Experiment, compared: str, swept: dict[str, Any], locate: Locate) -> Combination:
    given = {**(experiment.compare.get(compared) or {}), **swept}

    def block[S: (ModelSpec, InferenceSpec, ComputeSpec)](section: str, kind: type[S]) -> S:
        def find(path: tuple[str | int, ...]) -> str:
            dotted = ".".join(map(str, path))
            return locate(("sweep", dotted) if dotted in swept or not compared else ("compare", compared, dotted))

        changes = {dotted.partition(".")[2]: given[dotted] for dotted in given if dotted.startswith(f"{section}.")}
        settings = experiment.setting(section).model_dump() | changes
        return validate(kind, {key: value for key, value in settings.items() if value is not None}, find, (section,))

    blocks = block("model", ModelSpec), block("inference", InferenceSpec), block("compute", ComputeSpec)
    values = {
        f"{section}.{key}": value
        for section, settings in zip(("model", "inference", "compute"), blocks, strict=True)
        for key, value in settings.model_dump(mode="json").items()
    }
    words = [compared, *(_word(dotted, values[dotted], experiment.sweep[dotted]) for dotted in swept)]
    name = ", ".join(filter(None, words)) or "default"
    return Combination(name, compared, {dotted: values[dotted] for dotted in given}, *blocks)


def _word(dotted: str, value: Any, others: list[Any]) -> str:
    """As little as tells a value from the others of its sweep: `int8`, `e5-small-v2` or `max_length=128`."""
    if dotted == "inference.precision":
        return str(value)
    if dotted not in settings_with("path") or not isinstance(value, str):
        return f"{short_name(dotted)}={value}"
    paths = {str(other) for other in others}
    telling = [part for part in value.split("/") if not all(part in path.split("/") for path in paths)]
    for part in reversed(telling):
        if sum(part in path.split("/") for path in paths) == 1 and part not in ("onnx", "model.onnx"):
            return part
    return value


def _listed(settings: list[str]) -> str:
    return ", ".join(map(short_name, settings))
