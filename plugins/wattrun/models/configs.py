"""What a model's files say."""

import json
from pathlib import Path
from typing import Any

from wattrun.errors import InputError


def read_config(folder: Path, name: str) -> Any:
    """One of the model's JSON files, or an empty mapping if it has none."""
    try:
        return json.loads((folder / name).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"The model's {name} is not valid JSON: {error}") from None
