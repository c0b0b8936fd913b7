"""Every setting by its dotted name, and the short names that people type."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pydantic.fields import FieldInfo

from wattrun.errors import InputError, closest
from wattrun.spec.experiment import Experiment
from wattrun.spec.values import Section, Use


@cache
def all_settings() -> dict[str, FieldInfo]:
    """Sections come before their own settings."""
    return {dotted: field for dotted, field, _ in _walk(Experiment, "")}


@cache
def uses() -> dict[str, Use]:
    return {dotted: use for dotted, _, use in _walk(Experiment, "")}


def settings_with(use: str) -> list[str]:
    return [dotted for dotted, its in uses().items() if its.get(use)]


@cache
def json_schemas() -> dict[str, dict[str, Any]]:
    """Every setting's JSON Schema, by dotted name."""
    whole = Experiment.model_json_schema()
    schemas = dict(whole["properties"])
    for name, schema in whole["properties"].items():
        if section := schema.get("anyOf", [schema])[0].get("$ref", "").removeprefix("#/$defs/"):
            schemas |= {f"{name}.{key}": inner for key, inner in whole["$defs"][section]["properties"].items()}
    return schemas


def short_name(dotted: str) -> str:
    """`compute.size` is `size`; `data.uri` is `data_uri`, since `uri` alone would not do."""
    word = dotted.rpartition(".")[2]
    is_taken = word == "uri" or word in Experiment.model_fields or dotted == "model.labels"
    return dotted.replace(".", "_") if is_taken else word


def full_name(name: str) -> str:
    for dotted in all_settings():
        if name in (dotted, short_name(dotted)):
            return dotted
    raise InputError(not_a_setting(name))


def not_a_setting(name: str) -> str:
    section, _, word = name.rpartition(".")
    siblings = [dotted for dotted in all_settings() if dotted.rpartition(".")[0] == section]
    for pool in (siblings, all_settings()):
        by_short = {short_name(dotted): dotted for dotted in pool} | {"uri": f"{section}.uri"}
        if close := closest(word, [short for short, dotted in by_short.items() if dotted in pool]):
            return f"{name} is not a setting. Did you mean {by_short[close]}?"
    return f"{name} is not a setting. Choose from {', '.join(siblings)}." if siblings else f"{name} is not a setting."


def _walk(section: type[Section], prefix: str) -> Iterator[tuple[str, FieldInfo, Use]]:
    for name, field in section.model_fields.items():
        own: Any = next((note for note in field.metadata if isinstance(note, dict)), {})
        yield prefix + name, field, section.use | own
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _walk(kind, f"{prefix}{name}.")
