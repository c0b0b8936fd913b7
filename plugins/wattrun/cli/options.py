"""Arguments that `run` and `check` share."""

import datetime as dt
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattrun.errors import InputError

if TYPE_CHECKING:
    from wattrun.spec.experiment import Experiment

File = Annotated[Path, typer.Argument(metavar="FILE", help="The experiment file.", show_default=False)]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as batch_size=64.")
]
Day = Annotated[str | None, typer.Option("--date", metavar="DATE", help="Fills in {date}.", show_default="yesterday")]


def experiment_from(file: Path, sets: list[str] | None) -> Experiment:
    from wattrun.spec.load import load_experiment

    overrides: dict[str, str | None] = {}
    for pair in sets or []:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as batch_size=64, and {pair!r} has no =.")
        is_list = value.startswith("[") and value.endswith("]")
        overrides[name] = None if value in ("", "null") else value[1:-1] if is_list else value
    return load_experiment(file, overrides)


def date_from(text: str | None) -> dt.date:
    from wattrun.spec.values import parse_date, yesterday

    try:
        return parse_date(text) if text else yesterday()
    except ValueError as error:
        raise InputError(f"--date cannot be {text!r}: {error}.") from None
