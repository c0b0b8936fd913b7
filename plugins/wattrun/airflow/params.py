"""The trigger form: derived from the settings, and limited to those that cannot reach beyond the file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import Param

from wattrun.errors import InputError, near_miss
from wattrun.report.units import flat_settings
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import with_overrides
from wattrun.spec.settings import all_settings, json_schemas, settings_with, short_name, uses
from wattrun.store.matching import base_folder


def form_params(experiment: Experiment) -> dict[str, Param]:
    """Every field starts empty. Airflow keeps the whole form with the run, where a value would outlive the file's."""
    date = "The day that {date} stands for. Empty: the start of the run's data interval, or else yesterday."
    params = {"date": Param(None, date, title="Date", section="Data", type=["null", "string"], format="date")}
    in_file = flat_settings(experiment.model_dump(mode="json"))
    for dotted in _fields(experiment):
        name, use = short_name(dotted), uses()[dotted]
        now = f"a sweep over {swept}" if (swept := in_file.get(f"sweep.{dotted}")) else in_file.get(dotted, "not set")
        params[name] = Param(
            None,
            title=use.get("title") or name.replace("_", " ").capitalize(),
            section=use["form"],
            description_md=f"Empty: as in the file, now `{now}`. {all_settings()[dotted].description or ''}",
            **_schema(dotted),
        )
    return params


def apply_form(experiment: Experiment, params: Mapping[str, Any], declared: list[str]) -> Experiment:
    """Airflow lets any key into a run's conf, so those that the DAG has not `declared` are refused here."""
    for name in params:
        if name not in declared:
            hint = near_miss(name, declared) or f" Choose from {', '.join(declared)}."
            raise InputError(f"{name} is not a param of this DAG.{hint}")
    given = {dotted: params.get(short_name(dotted)) for dotted in _fields(experiment)}
    changes = {dotted: value for dotted, value in given.items() if value not in (None, "", [])}
    changed = with_overrides(experiment, changes, Path(base_folder(experiment.input_uri)).absolute())
    if "data.uri" in changes:
        _check_allowed(changed.input_uri, experiment)
    return changed


def _fields(experiment: Experiment) -> list[str]:
    local = experiment.compute.backend == "local"
    fields = [] if experiment.logs else settings_with("form")
    return [dotted for dotted in fields if not (local and uses()[dotted]["form"] == "Google Cloud")]


def _schema(dotted: str) -> dict[str, Any]:
    """Flatten pydantic's schema, since the form cannot draw `anyOf`."""
    whole = json_schemas()[dotted]
    first, *others = (option for option in whole.get("anyOf", [whole]) if option["type"] != "null")
    schema = {key: first[key] for key in ("minimum", "maximum") if key in first}
    if "enum" in first:
        schema["enum"] = [None, *first["enum"]]
    if others:  # Without examples, a field of several types is drawn as a box of many lines.
        schema["examples"] = [option["const"] for option in (first, *others) if "const" in option]
    return schema | {"type": [*sorted({option["type"] for option in (first, *others)}, reverse=True), "null"]}


def _check_allowed(uri: str, experiment: Experiment) -> None:
    assert experiment.data
    roots = [base_folder(experiment.data.uri), *experiment.data.allow]
    if experiment.data.uri.startswith("gs://"):
        roots[0] = "/".join(experiment.data.uri.split("/")[:3])
    if not any(f"{os.path.normpath(uri)}/".startswith(f"{os.path.normpath(root)}/") for root in roots):
        raise InputError(f"data_uri must lie in {' or '.join(roots)}. To allow more, add to data.allow in the file.")
