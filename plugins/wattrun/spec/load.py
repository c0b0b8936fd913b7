"""Make an Experiment from a file, and change one with overrides."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wattrun.errors import InputError
from wattrun.spec.document import read_document
from wattrun.spec.experiment import Experiment
from wattrun.spec.settings import full_name, settings_with, uses
from wattrun.spec.sweep import combinations
from wattrun.spec.validation import Locate, nowhere, validate


def load_experiment(file: str | Path) -> Experiment:
    document = read_document(Path(file))
    settings = _without_nulls(document.settings)
    for section in ("model", "data"):
        if isinstance(settings.get(section), str):
            settings[section] = {"uri": settings[section]}
    if isinstance(settings.get("data"), dict):
        settings["data"].setdefault("allow", ["."])
    return _build(settings, Path(file).absolute().parent, document.locate)


def as_experiment(given: Experiment | Path | str) -> Experiment:
    return given if isinstance(given, Experiment) else load_experiment(given)


def with_overrides(experiment: Experiment, overrides: Mapping[str, Any], folder: Path) -> Experiment:
    """Change settings by dotted or short name. Relative paths start at `folder`, and None restores a default."""
    settings = experiment.model_dump(mode="json")
    for name, value in overrides.items():
        dotted = full_name(name)
        section, _, key = dotted.rpartition(".")
        if section and settings[section] is None:
            raise InputError(f"{dotted} does not apply to an experiment over past logs.")
        (settings[section] if section else settings)[key] = value
        if isinstance(settings["sweep"], dict):
            settings["sweep"].pop(dotted, None)
    return _build(_without_nulls(settings), folder, nowhere)


def _build(settings: dict[str, Any], folder: Path, locate: Locate) -> Experiment:
    settings = validate(Experiment, settings, locate).model_dump(mode="json")
    typed = {}
    for name in settings["sweep"]:
        try:
            typed[full_name(name)] = name
        except InputError as error:
            raise InputError(f"{locate(('sweep', name))}{error}") from None
    sweep = {dotted: settings["sweep"][name] for dotted, name in typed.items()}
    for dotted in settings_with("path"):
        section, _, key = dotted.rpartition(".")
        for holder, name in ((settings[section] if section else settings, key), (sweep, dotted)):
            if holder and holder.get(name):
                holder[name] = _absolute(holder[name], folder, dotted, locate)
    experiment = validate(Experiment, settings | {"sweep": sweep}, locate)
    combinations(experiment, lambda dotted: locate(("sweep", typed.get(dotted, ""))))
    return experiment


def _absolute(uri: Any, folder: Path, dotted: str, locate: Locate) -> Any:
    if callable(is_path := uses()[dotted]["path"]) and not is_path(uri):
        return uri
    if not isinstance(uri, str):
        return [_absolute(item, folder, dotted, locate) for item in uri] if isinstance(uri, list) else uri
    scheme, found, rest = uri.removeprefix("file://").partition("://")
    if not found and "\0" not in uri:
        return os.path.normpath(folder / os.path.expanduser(scheme))  # noqa: PTH111
    schemes = ["gs", "hf"] if dotted == "model.uri" else ["gs"]
    if scheme.lower() not in schemes or not rest:
        choices = " or ".join(f"{scheme}://" for scheme in schemes)
        raise InputError(f"{locate(tuple(dotted.split('.')))}{dotted} should be a path or start with {choices}.")
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def _without_nulls(settings: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in settings.items() if value is not None}
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in given.items()}
