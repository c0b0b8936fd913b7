"""Make an Experiment from a file, and change one with overrides."""

import os
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from wattrun.errors import InputError
from wattrun.spec.document import KeyPath, read_document
from wattrun.spec.experiment import Experiment
from wattrun.spec.settings import all_settings, full_name, settings_with, short_name, uses
from wattrun.spec.sweep import combinations
from wattrun.spec.validation import Locate, nowhere, validate

_HAVE_A_URI = ("model", "data", "output")
"""A single value stands for such a block's `uri`."""


def load_experiment(file: str | Path, overrides: Mapping[str, Any] = {}) -> Experiment:
    """`overrides` may supply what the file leaves out. Their relative paths start at the working folder."""
    document = read_document(Path(file))
    return from_settings(document.settings, Path(file).absolute().parent, document.locate, overrides)


def from_settings(
    given: Mapping[str, Any], folder: Path, locate: Locate = nowhere, overrides: Mapping[str, Any] = {}
) -> Experiment:
    settings = _without_nulls(given)
    for section in _HAVE_A_URI:
        if isinstance(settings.get(section), str):
            settings[section] = {"uri": settings[section]}
    _override(settings, overrides, Path.cwd())
    if isinstance(settings.get("data"), dict):
        settings["data"].setdefault("allow", ["."])
    return _build(settings, folder, locate)


def as_experiment(given: Experiment | Path | str) -> Experiment:
    return given if isinstance(given, Experiment) else load_experiment(given)


def with_overrides(experiment: Experiment, overrides: Mapping[str, Any], folder: Path) -> Experiment:
    """Change settings by dotted or short name. Relative paths start at `folder`, and None restores a default."""
    settings = experiment.model_dump(mode="json")
    _override(settings, overrides, folder)
    return _build(settings, folder, nowhere)


def _override(settings: dict[str, Any], overrides: Mapping[str, Any], folder: Path) -> None:
    """A setting that is given one value no longer tells trials apart."""
    for dotted, value in _by_dotted_name(overrides, folder, nowhere).items():
        section, _, key = dotted.rpartition(".")
        if section in ("model", "data") and settings.get("logs"):
            raise InputError(f"{dotted} does not apply to an experiment over past logs.")
        if section:
            settings[section] = {**(settings.get(section) or {}), key: value}
        else:
            settings[key] = value
        for choices in _trial_settings(settings):
            for name in {dotted, short_name(dotted)} & choices.keys():
                del choices[name]


def _build(settings: dict[str, Any], folder: Path, locate: Locate) -> Experiment:
    settings, typed = _without_nulls(settings), dict[KeyPath, KeyPath]()

    def tidy(choices: Any, *block: str) -> Any:
        """Trials' settings under their full names, remembering how each was typed."""
        if not isinstance(choices, Mapping):
            return choices
        tidied = _by_dotted_name(choices, folder, lambda path: locate((*block, *path)))
        typed.update({(*block, dotted): (*block, short_name(dotted)) for dotted in tidied.keys() - choices.keys()})
        return tidied

    settings["sweep"] = tidy(settings.get("sweep", {}), "sweep")
    if isinstance(compare := settings.get("compare"), Mapping):
        settings["compare"] = {name: tidy(choices, "compare", name) for name, choices in compare.items()}
    # When every trial names its own model, the model block need not.
    sweep, *compared = _trial_settings(settings)
    models = sweep.get("model.uri") or (
        all("model.uri" in one for one in compared) and [one["model.uri"] for one in compared]
    )
    if models and isinstance(model := settings.setdefault("model", {}), dict):
        model.setdefault("uri", models[0] if isinstance(models, list) else models)

    settings = validate(Experiment, settings, locate).model_dump(mode="json")
    for dotted in settings_with("path"):
        section, _, key = dotted.rpartition(".")
        if holder := settings[section] if section else settings:
            holder[key] = _absolute(holder[key], folder, dotted, locate)
    experiment = validate(Experiment, settings, locate)
    combinations(experiment, lambda path: locate(typed.get(path, path)))
    return experiment


def _trial_settings(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The sweep, then each compared trial. What is not a block of settings is left for validation to name."""
    compare = settings.get("compare")
    blocks = [settings.get("sweep"), *(compare.values() if isinstance(compare, dict) else [])]
    return [block if isinstance(block, dict) else {} for block in blocks]


def _by_dotted_name(given: Mapping[str, Any], folder: Path, locate: Locate) -> dict[str, Any]:
    """Settings may be given by short name, by dotted name or in their blocks."""
    found: dict[str, Any] = {}
    for name, value in given.items():
        here = partial(_at, locate((name,)))
        try:
            dotted = full_name(name)
        except InputError as error:
            raise InputError(f"{here(())}{error}") from None
        if isinstance(value, Mapping) and any(other.startswith(f"{dotted}.") for other in all_settings()):
            inner = {f"{dotted}.{key}": item for key, item in value.items()}
            found |= _by_dotted_name(inner, folder, here)
        else:
            dotted = f"{dotted}.uri" if dotted in _HAVE_A_URI else dotted
            found[dotted] = _absolute(value, folder, dotted, here)
    return found


def _at(place: str, path: KeyPath) -> str:
    return place


def _absolute(uri: Any, folder: Path, dotted: str, locate: Locate) -> Any:
    is_path = uses()[dotted].get("path", False)
    if not (is_path(uri) if callable(is_path) else is_path):
        return uri
    if isinstance(uri, list):
        return [_absolute(item, folder, dotted, locate) for item in uri]
    uri = os.fspath(uri) if isinstance(uri, os.PathLike) else uri
    if not (uri and isinstance(uri, str)):
        return uri
    scheme, found, rest = uri.removeprefix("file://").partition("://")
    if not found and "\0" not in uri:
        return os.path.normpath(folder / os.path.expanduser(scheme))  # noqa: PTH111
    schemes = ["gs", "hf"] if dotted == "model.uri" else ["gs"]
    if scheme.lower() not in schemes or not rest:
        choices = " or ".join(f"{scheme}://" for scheme in schemes)
        raise InputError(f"{locate(tuple(dotted.split('.')))}{dotted} should be a path or start with {choices}.")
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def _without_nulls(settings: Mapping[str, Any]) -> dict[str, Any]:
    """An empty setting takes its default. In `compare`, it takes the default for that trial alone, and so stays."""
    given = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in settings.items()}
    return {
        key: deepcopy(value) if key == "compare" or not isinstance(value, Mapping) else _without_nulls(value)
        for key, value in given.items()
        if value is not None
    }
