"""Bring the table of settings in docs/experiments.md up to date with the models."""

import json
from datetime import timedelta
from typing import Any

from scripts.airflow_env import CHECKOUT
from wattrun.spec.settings import all_settings, json_schemas
from wattrun.spec.values import format_duration

PAGE = CHECKOUT / "docs" / "experiments.md"
MARKER = "<!-- What follows is written by `python -m scripts.reference`. -->\n"


def row(dotted: str, schema: dict[str, Any]) -> str:
    field = all_settings()[dotted]
    default = "required" if field.is_required() else ""
    if schema.get("default") not in (None, [], {}):
        value = format_duration(field.default) if isinstance(field.default, timedelta) else schema["default"]
        default = "`{}`".format(json.dumps(value).replace('"', ""))
    choices = [choice for option in schema.get("anyOf", [schema]) for choice in option.get("enum", [])]
    meaning = " ".join(schema["description"].split())
    if choices:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return f"| `{dotted}` | {default} | {meaning} |\n"


def page() -> str:
    described = [dotted for dotted, field in all_settings().items() if field.description]
    rows = "".join(row(dotted, json_schemas()[dotted]) for dotted in sorted(described, key=lambda name: "." in name))
    return f"{PAGE.read_text().partition(MARKER)[0]}{MARKER}\n| Setting | Default | Meaning |\n|---|---|---|\n{rows}"


if __name__ == "__main__":
    PAGE.write_text(page())
