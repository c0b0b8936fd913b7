"""Turn pydantic's findings into sentences that name the setting."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wattrun.errors import InputError, near_miss
from wattrun.spec.document import KeyPath
from wattrun.spec.settings import all_settings, not_a_setting
from wattrun.spec.values import Section

Locate = Callable[[KeyPath], str]

MAX_PROBLEMS = 10


def nowhere(path: KeyPath) -> str:
    return ""


def validate[S: Section](kind: type[S], settings: dict[str, Any], locate: Locate = nowhere, section: KeyPath = ()) -> S:
    """Build the model, or raise an InputError with a line for each problem."""
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems = groupby(error.errors(), key=lambda problem: _setting(problem, section))
        lines = [locate(path) + _sentence(".".join(map(str, path)), list(found)) for path, found in problems]
        raise InputError("\n".join(lines[:MAX_PROBLEMS])) from None


def _setting(problem: ErrorDetails, section: KeyPath) -> KeyPath:
    path = (*section, *problem["loc"])
    # A location goes on past the setting, into list items and the members of a union.
    while path and problem["type"] != "extra_forbidden" and ".".join(map(str, path)) not in all_settings():
        path = path[:-1]
    return path


def _sentence(name: str, problems: list[ErrorDetails]) -> str:
    kind, given = problems[0]["type"], problems[0]["input"]
    if kind == "extra_forbidden":
        return not_a_setting(name)
    if kind == "missing":
        return f"{name} is required."
    if kind == "model_type":
        return f"{name} should be a block of settings, indented beneath it."
    wanted = ", or ".join(dict.fromkeys(_wanted(problem) for problem in problems if problem["input"] == given))
    if kind == "value_error" and isinstance(given, dict):
        return f"{wanted}."
    choices = re.findall(r"'([^']+)'", wanted) if kind == "literal_error" else []
    shown = re.sub(r"//[^/]*@", "//***@", repr(given))  # An address may hold a password, and this goes to logs.
    return f"{name} cannot be {shown:.80}: {wanted}.{near_miss(str(given), choices)}"


def _wanted(problem: ErrorDetails) -> str:
    message = problem["msg"].removeprefix("Value error, ").partition(", unable to")[0]
    return re.sub(r"^\w+ should", "it should", message)
