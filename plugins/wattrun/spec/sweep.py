"""Expand a sweep into the settings of each trial."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.spec.settings import settings_with, short_name
from wattrun.spec.validation import validate


@dataclass(frozen=True)
class Combination:
    params: dict[str, Any]
    model: ModelSpec
    inference: InferenceSpec

    @property
    def name(self) -> str:
        return ", ".join(f"{short_name(dotted)}={value}" for dotted, value in self.params.items()) or "default"


def combinations(experiment: Experiment, locate: Callable[[str], str] = lambda dotted: "") -> list[Combination]:
    """`locate` gives the file and line of a swept setting, for errors."""
    if experiment.model is None:
        return []
    for dotted in experiment.sweep:
        if dotted not in settings_with("swept"):
            allowed = ", ".join(map(short_name, settings_with("swept")))
            raise InputError(f"{locate(dotted)}{dotted} cannot be swept. These can: {allowed}.")
    choices = (dict(zip(experiment.sweep, values, strict=True)) for values in product(*experiment.sweep.values()))
    found = (_combine(experiment, choice, locate) for choice in choices)
    return list({combination.name: combination for combination in found}.values())


def _combine(experiment: Experiment, choice: dict[str, Any], locate: Callable[[str], str]) -> Combination:
    settings = experiment.model_dump(include={"model", "inference"})
    keys = {dotted: dotted.split(".") for dotted in choice}
    for dotted, (section, key) in keys.items():
        settings[section][key] = choice[dotted]

    def in_sweep(path: tuple[str | int, ...]) -> str:
        return locate(".".join(map(str, path)))

    model = validate(ModelSpec, settings["model"], in_sweep, ("model",))
    inference = validate(InferenceSpec, settings["inference"], in_sweep, ("inference",))
    params = {
        dotted: getattr(model if section == "model" else inference, key) for dotted, (section, key) in keys.items()
    }
    return Combination(params, model, inference)
