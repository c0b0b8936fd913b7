"""A model's JSON files."""

import json
from pathlib import Path
from typing import Any

from wattrun.errors import InputError

IMAGE_FILES = ("preprocessor_config.json", "config.json")


def read_config(folder: Path, name: str) -> Any:
    """One of the model's JSON files, or an empty mapping if it has none."""
    try:
        return parse_config((folder / name).read_bytes(), name)
    except FileNotFoundError:
        return {}


def parse_config(content: bytes, name: str) -> Any:
    try:
        config = json.loads(content)
    except ValueError as error:
        raise InputError(f"The model's {name} is not valid JSON: {error}") from None
    entries = config if name == "modules.json" and isinstance(config, list) else [config]
    if not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"The model's {name} does not hold named settings. Download or export it again.")
    return config
